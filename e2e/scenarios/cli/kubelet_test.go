package cli_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// kubelet does what migrate and uninstall wait for and the lab lacks: it gives workloads their pods, runs Fairlead's
// roles while they have one, and lets deleted objects go. It takes the pods one at a time, and so stops MetalLB's
// speakers as far apart as a busy cluster might.
type kubelet struct {
	t *testing.T
	l *lab.Lab
	// startMetalLB and stopMetalLB, if set, start and stop the speaker of MetalLB on a node.
	startMetalLB, stopMetalLB func(*lab.Node)
	// observers has the *lab.Process of each pod that runs fairlead observe, by the pod's name.
	observers *sync.Map
}

// kubeletPort is where the API server asks a node for a pod's log.
const kubeletPort = ":10250"

func newKubelet(t *testing.T, l *lab.Lab) kubelet {
	k := kubelet{t: t, l: l, observers: &sync.Map{}}
	logs := http.NewServeMux()
	logs.HandleFunc("/containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		if process, found := k.observers.Load(r.PathValue("pod")); found {
			fmt.Fprint(w, process.(*lab.Process).Log())
		}
	})
	for _, node := range l.Nodes {
		server := &httptest.Server{Config: &http.Server{Handler: logs}}
		if err := node.Do(func() (err error) {
			server.Listener, err = net.Listen("tcp4", kubeletPort)
			return err
		}); err != nil {
			t.Fatal(err)
		}
		server.StartTLS()
		t.Cleanup(server.Close)
	}
	return k
}

// run runs a command of Fairlead's that must succeed, and returns what it printed.
func (k kubelet) run(args ...string) string {
	k.t.Helper()
	return k.runToExit(0, args...)
}

func (k kubelet) runToExit(code int, args ...string) string {
	k.t.Helper()
	command := k.l.StartFairlead(args...)
	if k.workUntil(func() bool { return !command.Running() }); command.WaitExit() != code {
		k.t.Fatalf("fairlead %v did not exit with %d:\n%s", args, code, command.Log())
	}
	return command.Log()
}

func (k kubelet) workUntil(done func() bool) {
	k.t.Helper()
	k.l.WaitUpTo(3*lab.Patience, "the command", func() error {
		// The command deletes objects meanwhile, so an error is only cause for another round.
		err := errors.Join(k.syncWorkloads(k.t.Context()), k.syncPods(k.t.Context()))
		if done() {
			return nil
		}
		return errors.Join(errors.New("it goes on"), err)
	})
}

func (k kubelet) syncWorkloads(ctx context.Context) error {
	deployments := k.l.Kube.AppsV1().Deployments(k.l.Namespace)
	daemonSets := k.l.Kube.AppsV1().DaemonSets(k.l.Namespace)
	controllers, err := deployments.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, d := range controllers.Items {
		if d.Status.ObservedGeneration != d.Generation {
			d.Status.ObservedGeneration, d.Status.Replicas, d.Status.UpdatedReplicas = d.Generation, 1, 1
			if _, err := deployments.UpdateStatus(ctx, &d, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		err = errors.Join(err, k.ensurePods(ctx, d.Spec.Selector, d.Spec.Template, k.l.Nodes[:1]))
	}
	speakers, listErr := daemonSets.List(ctx, metav1.ListOptions{})
	if listErr != nil {
		return listErr
	}
	for _, d := range speakers.Items {
		if d.DeletionTimestamp != nil {
			_, err := daemonSets.Patch(ctx, d.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`),
				metav1.PatchOptions{})
			return err
		}
		updated := k.countUpdated(ctx, d.Spec.Selector, d.Spec.Template)
		if d.Status.ObservedGeneration != d.Generation || d.Status.UpdatedNumberScheduled != updated {
			d.Status.ObservedGeneration, d.Status.DesiredNumberScheduled = d.Generation, int32(len(k.l.Nodes))
			d.Status.UpdatedNumberScheduled, d.Status.NumberAvailable = updated, updated
			if _, err := daemonSets.UpdateStatus(ctx, &d, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		err = errors.Join(err, k.ensurePods(ctx, d.Spec.Selector, d.Spec.Template, k.l.Nodes))
	}
	return err
}

// countUpdated counts the running pods that have a template's arguments. If it cannot list them, the next round will.
func (k kubelet) countUpdated(
	ctx context.Context, selector *metav1.LabelSelector, from corev1.PodTemplateSpec,
) (count int32) {
	options := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)}
	if pods, err := k.l.Kube.CoreV1().Pods(k.l.Namespace).List(ctx, options); err == nil {
		for _, pod := range pods.Items {
			if pod.Status.Phase == corev1.PodRunning && hasArgumentsOf(&pod, from) {
				count++
			}
		}
	}
	return count
}

func hasArgumentsOf(pod *corev1.Pod, from corev1.PodTemplateSpec) bool {
	return slices.Equal(pod.Spec.Containers[0].Args, from.Spec.Containers[0].Args)
}

// ensurePods makes one missing pod in each round, so that a DaemonSet's do not start together. If none is missing, it
// deletes one of Fairlead's speakers whose arguments are outdated.
func (k kubelet) ensurePods(
	ctx context.Context, selector *metav1.LabelSelector, from corev1.PodTemplateSpec, nodes []*lab.Node,
) error {
	pods := k.l.Kube.CoreV1().Pods(k.l.Namespace)
	existing, err := pods.List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)})
	if err != nil {
		return err
	}
	for _, pod := range existing.Items {
		if pod.Spec.HostNetwork && !hasArgumentsOf(&pod, from) &&
			len(existing.Items) == len(nodes) && pod.Labels["app.kubernetes.io/name"] == "fairlead" {
			return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})
		}
	}
	for _, node := range nodes {
		if !slices.ContainsFunc(existing.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name }) {
			pod := &corev1.Pod{ObjectMeta: from.ObjectMeta, Spec: from.Spec}
			pod.GenerateName, pod.Spec.NodeName = from.Spec.Containers[0].Name+"-", node.Name
			_, err = pods.Create(ctx, pod, metav1.CreateOptions{})
			return err
		}
	}
	return nil
}

func (k kubelet) syncPods(ctx context.Context) error {
	pods := k.l.Kube.CoreV1().Pods(k.l.Namespace)
	all, err := pods.List(ctx, metav1.ListOptions{})
	for i := 0; err == nil && i < len(all.Items); i++ {
		pod := &all.Items[i]
		role := k.roleOf(pod)
		switch {
		case pod.Labels["component"] == "observe":
			err = k.syncObserver(ctx, pod)
		case pod.DeletionTimestamp != nil:
			if role != nil && role.Running() {
				role.Stop()
			} else if role == nil && pod.Spec.HostNetwork && k.stopMetalLB != nil {
				k.stopMetalLB(k.nodeOf(pod))
			}
			err = pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
		case pod.Status.Phase == corev1.PodPending:
			if role != nil && !role.Running() {
				role.Kubeconfig = "" // Its ServiceAccount may be a new one.
				// Of the pod's arguments, only those that close a port or that a migration carries over matter here.
				role.Start(slices.DeleteFunc(slices.Clone(pod.Spec.Containers[0].Args), func(arg string) bool {
					return !strings.HasSuffix(arg, "port=0") && arg != "--ignore-exclude-lb"
				})...)
			}
			if role == nil && pod.Spec.HostNetwork && k.startMetalLB != nil {
				k.startMetalLB(k.nodeOf(pod))
			}
			pod.Status = statusOf(pod)
			pod.Status.PodIP = k.nodeOf(pod).IPv4.String()
			_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		}
	}
	return err
}

// syncObserver runs a pod's command on its node, with the capabilities that it asks for.
func (k kubelet) syncObserver(ctx context.Context, pod *corev1.Pod) error {
	known, found := k.observers.Load(pod.Name)
	if !found {
		container := pod.Spec.Containers[0]
		capabilities := "-all"
		for _, name := range container.SecurityContext.Capabilities.Add {
			capabilities += ",+" + strings.ToLower(string(name))
		}
		process := k.nodeOf(pod).Process("observe", append([]string{
			"setpriv", "--no-new-privs", "--inh-caps=-all", "--bounding-set=" + capabilities, k.l.Build.Binary,
		}, container.Args...)...)
		process.Start()
		k.observers.Store(pod.Name, process)
		return nil
	}
	process := known.(*lab.Process)
	if process.Running() || pod.Status.Phase != corev1.PodPending {
		return nil
	}
	if pod.Status.Phase = corev1.PodSucceeded; process.WaitExit() != 0 {
		pod.Status.Phase = corev1.PodFailed
	}
	_, err := k.l.Kube.CoreV1().Pods(k.l.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// roleOf returns nil for a pod that is not of one of Fairlead's roles.
func (k kubelet) roleOf(pod *corev1.Pod) *lab.Role {
	if pod.Labels["app.kubernetes.io/name"] != "fairlead" {
		return nil
	}
	roles := map[string]*lab.Role{"controller": k.l.Controller, "speaker": k.nodeOf(pod).Speaker}
	return roles[strings.TrimPrefix(pod.Labels["component"], "fairlead-")]
}

func (k kubelet) nodeOf(pod *corev1.Pod) *lab.Node {
	return k.l.Nodes[slices.IndexFunc(k.l.Nodes, func(node *lab.Node) bool { return node.Name == pod.Spec.NodeName })]
}

func statusOf(pod *corev1.Pod) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	if status.Phase = corev1.PodSucceeded; pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
		status.Phase, status.ContainerStatuses = corev1.PodRunning, []corev1.ContainerStatus{{
			Name: pod.Spec.Containers[0].Name, Ready: true,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		}}
	}
	return status
}
