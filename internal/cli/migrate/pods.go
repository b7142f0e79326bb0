package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

const imageCheckLabels = install.Selector + ",component=image-check"

// notReadyNodes returns the nodes that are not Ready. Their pods neither start nor stop, so nothing may wait for them.
func (m *Migration) notReadyNodes(ctx context.Context) ([]string, error) {
	nodes, err := listAs[corev1.Node](ctx, m.cluster, nodeKind, "", "")
	var notReady []string
	for _, node := range nodes {
		if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			notReady = append(notReady, node.Name)
		}
	}
	return notReady, err
}

// metalLBPods returns the pods of the given roles that can be running.
func (m *Migration) metalLBPods(ctx context.Context, roles ...string) ([]corev1.Pod, error) {
	var all []corev1.Pod
	for _, selector := range metalLBSelectors {
		pods, err := listAs[corev1.Pod](ctx, m.cluster, podKind, m.install.Namespace, selector)
		if err != nil {
			return nil, err
		}
		all = append(all, pods...)
	}
	return slices.DeleteFunc(all, func(pod corev1.Pod) bool {
		finished := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		onLiveNode := pod.Spec.NodeName != "" && !slices.Contains(m.notReady, pod.Spec.NodeName)
		return finished || !onLiveNode || !slices.Contains(roles, role(pod.Labels))
	}), nil
}

// checkImage runs fairlead version on each of MetalLB's nodes. That pulls the image while MetalLB still serves, and
// shows that it runs on each node's architecture.
func (m *Migration) checkImage(ctx context.Context) (err error) {
	pods, err := m.metalLBPods(ctx, "controller", "speaker")
	if err != nil {
		return err
	}
	clean := func(ctx context.Context) error {
		return m.cluster.resource(podKind, m.install.Namespace).DeleteCollection(ctx,
			*metav1.NewDeleteOptions(0), metav1.ListOptions{LabelSelector: imageCheckLabels})
	}
	if err := clean(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, clean(context.WithoutCancel(ctx))) }()
	checked := map[string]bool{}
	for _, pod := range pods {
		if checked[pod.Spec.NodeName] {
			continue
		}
		checked[pod.Spec.NodeName] = true
		check, err := newObject(podKind, m.imageCheckPod(&pod))
		if err != nil {
			return err
		}
		if _, err := m.cluster.resourceOf(check).Create(ctx, check, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return m.cluster.await(ctx, m.pendingImageChecks)
}

// imageCheckPod borrows the ServiceAccount of MetalLB's pod on that node, which may hold the registry's credentials.
func (m *Migration) imageCheckPod(beside *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "fairlead-image-check-", Namespace: m.install.Namespace,
			Labels: map[string]string{install.NameLabel: "fairlead", "component": "image-check"},
		},
		Spec: corev1.PodSpec{
			NodeName:                     beside.Spec.NodeName,
			ServiceAccountName:           beside.Spec.ServiceAccountName,
			AutomountServiceAccountToken: new(false),
			RestartPolicy:                corev1.RestartPolicyNever,
			Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			ImagePullSecrets:             m.install.Values.ImagePullSecrets,
			Containers: []corev1.Container{{
				Name: "check", Image: m.install.Image().String(), ImagePullPolicy: corev1.PullIfNotPresent,
				Args: []string{"version"},
			}},
		},
	}
}

func (m *Migration) pendingImageChecks(ctx context.Context) (string, error) {
	pods, err := listAs[corev1.Pod](ctx, m.cluster, podKind, m.install.Namespace, imageCheckLabels)
	var pending string
	for _, pod := range pods {
		state := podState(&pod)
		pullFailed := strings.HasPrefix(state, "ErrImage") || strings.HasPrefix(state, "ImagePullBackOff")
		if pod.Status.Phase == corev1.PodFailed || pullFailed {
			return "", fmt.Errorf("node %s cannot run %s (%s): "+
				"load the image there, or push it and name it with --image",
				pod.Spec.NodeName, m.install.Image(), state)
		}
		if pod.Status.Phase != corev1.PodSucceeded {
			pending = fmt.Sprintf("node %s has not run the image (%s)", pod.Spec.NodeName, state)
		}
	}
	return pending, err
}

func podState(pod *corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			return strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": ")
		}
		if ended := container.State.Terminated; ended != nil {
			return fmt.Sprintf("exit code %d", ended.ExitCode)
		}
	}
	return string(pod.Status.Phase)
}

// stop deletes one role's workloads and returns when their pods have ended. It deletes the pods itself, in one call:
// the garbage collector takes them one by one, and MetalLB's speakers move addresses whenever one of them leaves.
func (m *Migration) stop(ctx context.Context, name string, workloads []*object) error {
	if err := m.cluster.remove(ctx, workloads...); err != nil {
		return err
	}
	for _, selector := range []string{
		metalLBSelectors[0] + ",component=", metalLBSelectors[1] + ",app.kubernetes.io/component=",
	} {
		pods := m.cluster.resource(podKind, m.install.Namespace)
		ofRole := metav1.ListOptions{LabelSelector: selector + name}
		if err := pods.DeleteCollection(ctx, metav1.DeleteOptions{}, ofRole); err != nil {
			return err
		}
	}
	return m.cluster.await(ctx, func(ctx context.Context) (string, error) {
		pods, err := m.metalLBPods(ctx, name)
		if len(pods) == 0 {
			return "", err
		}
		return fmt.Sprintf("MetalLB's pod %s still runs on node %s", pods[0].Name, pods[0].Spec.NodeName), nil
	})
}

// awaitReady returns when a role's pods are ready on every live node that should have one.
func (m *Migration) awaitReady(ctx context.Context, name string) error {
	selector := install.Selector + ",component=" + name
	return m.cluster.await(ctx, func(ctx context.Context) (string, error) {
		sets, err := listAs[appsv1.DaemonSet](ctx, m.cluster, daemonSetKind, m.install.Namespace, selector)
		if err != nil {
			return "", err
		}
		pods, err := listAs[corev1.Pod](ctx, m.cluster, podKind, m.install.Namespace, selector)
		if err != nil {
			return "", err
		}
		wanted := 1
		for _, set := range sets {
			wanted = max(wanted, int(set.Status.DesiredNumberScheduled))
			if set.Status.ObservedGeneration < set.Generation {
				return "Kubernetes has not acted on DaemonSet " + set.Name, nil
			}
		}
		if len(pods) < wanted {
			return fmt.Sprintf("%d of %d %s pods exist: see kubectl -n %s get events",
				len(pods), wanted, name, m.install.Namespace), nil
		}
		for _, pod := range pods {
			ready := len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
			if !ready && !slices.Contains(m.notReady, pod.Spec.NodeName) && pod.Status.Phase != corev1.PodFailed {
				return fmt.Sprintf("pod %s is not ready (%s): see kubectl -n %s logs %[1]s",
					pod.Name, podState(&pod), pod.Namespace), nil
			}
		}
		return "", nil
	})
}
