package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/cli/podstate"
)

// errand is a command of Fairlead's that runs once on some nodes.
type errand struct {
	// name is the pods' component label, and purpose ends the sentence "node birch has not".
	name, purpose string
	// fix is for a pod that fails.
	fix string
	// prepare gives a node's pod its arguments, and whatever else it needs.
	prepare func(*corev1.Pod)
	// collect, if set, is called for each pod when all have succeeded.
	collect func(context.Context, *corev1.Pod) error
}

// checkImage runs fairlead version on each of MetalLB's nodes. That pulls the image while MetalLB still serves, and
// shows that it runs on each node's architecture.
func (m *Migration) checkImage(ctx context.Context) error {
	pods, err := m.metalLBPods(ctx, "controller", "speaker")
	if err != nil {
		return err
	}
	// The ServiceAccount of MetalLB's pod may hold the registry's credentials.
	accounts := map[string]string{}
	for _, pod := range slices.Backward(pods) {
		accounts[pod.Spec.NodeName] = pod.Spec.ServiceAccountName
	}
	return m.runErrand(ctx, accounts, errand{
		name: "image-check", purpose: "run the image", fix: "load the image there, or push it and name it with --image",
		prepare: func(pod *corev1.Pod) { pod.Spec.Containers[0].Args = []string{"version"} },
	})
}

// runErrand runs a pod on each node that has a ServiceAccount in accounts, and deletes them afterwards.
func (m *Migration) runErrand(ctx context.Context, accounts map[string]string, e errand) (err error) {
	selector := install.Selector + ",component=" + e.name
	clean := func(ctx context.Context) error {
		return m.cluster.resource(podKind, m.namespace).DeleteCollection(ctx,
			*metav1.NewDeleteOptions(0), metav1.ListOptions{LabelSelector: selector})
	}
	if err := clean(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, clean(context.WithoutCancel(ctx))) }()
	for _, node := range slices.Sorted(maps.Keys(accounts)) {
		pod, err := newObject(podKind, m.errandPod(e, node, accounts[node]))
		if err != nil {
			return err
		}
		if _, err := m.cluster.resourceOf(pod).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	var pods []corev1.Pod
	err = m.cluster.await(ctx, func(ctx context.Context) (_ string, err error) {
		if pods, err = listAs[corev1.Pod](ctx, m.cluster, podKind, m.namespace, selector); err != nil {
			return "", err
		}
		return m.pendingErrand(pods, e)
	})
	for i := 0; err == nil && e.collect != nil && i < len(pods); i++ {
		err = e.collect(ctx, &pods[i])
	}
	return err
}

func (m *Migration) errandPod(e errand, node, account string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "fairlead-" + e.name + "-", Namespace: m.namespace,
			Labels: map[string]string{install.NameLabel: "fairlead", "component": e.name},
		},
		Spec: corev1.PodSpec{
			NodeName:                     node,
			ServiceAccountName:           account,
			AutomountServiceAccountToken: new(false),
			RestartPolicy:                corev1.RestartPolicyNever,
			Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			ImagePullSecrets:             m.install.Values.ImagePullSecrets,
			Containers: []corev1.Container{{
				Name: e.name, Image: m.install.Image().String(), ImagePullPolicy: corev1.PullIfNotPresent,
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
	e.prepare(pod)
	return pod
}

func (m *Migration) pendingErrand(pods []corev1.Pod, e errand) (pending string, _ error) {
	for _, pod := range pods {
		diagnosis := podstate.Diagnose(&pod)
		if pod.Status.Phase == corev1.PodFailed || diagnosis.State == podstate.NoImage {
			return "", finalf("node %s cannot run %s (%s): %s",
				pod.Spec.NodeName, m.install.Image(), diagnosis.Detail, e.fix)
		}
		if pod.Status.Phase != corev1.PodSucceeded {
			pending = fmt.Sprintf("node %s has not %s (%s)", pod.Spec.NodeName, e.purpose, diagnosis.Detail)
		}
	}
	return pending, nil
}
