package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/cli/podstate"
	"github.com/fairlead-lb/fairlead/internal/kube"
)

// failedStarts is how often a pod of Fairlead's may fail before MetalLB is put back. A kubelet restarts it at once,
// then after 10 and 20 s.
const failedStarts = 3

// site is the namespace of an installation, and the nodes that its pods run on.
type site struct {
	cluster   cluster
	namespace string
	// notReady names the nodes that are not Ready. Their pods neither start nor stop, so nothing may wait for them.
	notReady []string
}

func newSite(ctx context.Context, c cluster, namespace string) (site, error) {
	nodes, err := listAs[corev1.Node](ctx, c, nodeKind, "", "")
	var notReady []string
	for _, node := range nodes {
		if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			notReady = append(notReady, node.Name)
		}
	}
	return site{c, namespace, notReady}, err
}

// livePods returns the pods that any of the selectors picks, but for those that have ended or whose node is not Ready.
func (s *site) livePods(ctx context.Context, selectors ...string) ([]corev1.Pod, error) {
	var all []corev1.Pod
	for _, selector := range selectors {
		pods, err := listAs[corev1.Pod](ctx, s.cluster, podKind, s.namespace, selector)
		if err != nil {
			return nil, err
		}
		all = append(all, pods...)
	}
	return slices.DeleteFunc(all, func(pod corev1.Pod) bool {
		finished := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		return finished || slices.Contains(s.notReady, pod.Spec.NodeName)
	}), nil
}

// metalLBPods returns the pods of the given roles that can be running.
func (s *site) metalLBPods(ctx context.Context, roles ...string) ([]corev1.Pod, error) {
	pods, err := s.livePods(ctx, metalLBSelectors...)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName == "" || !slices.Contains(roles, role(pod.Labels))
	}), err
}

func (s *site) stopMetalLB(ctx context.Context, name string, workloads []*object) error {
	return s.stop(ctx, workloads,
		fmt.Sprintf("%s,component in (%s,metallb-%[2]s)", metalLBSelectors[0], name),
		metalLBSelectors[1]+",app.kubernetes.io/component="+name)
}

func (s *site) stopFairlead(ctx context.Context, name string, workloads []*object) error {
	otherRole := func(o *object) bool { return role(o.GetLabels()) != name }
	return s.stop(ctx, slices.DeleteFunc(slices.Clone(workloads), otherRole),
		fmt.Sprintf("%s,component in (%s,fairlead-%[2]s)", install.Selector, name))
}

// stop deletes workloads, and returns when their pods have ended. It deletes the pods itself, all in one call, where
// the garbage collector would take them one by one.
func (s *site) stop(ctx context.Context, workloads []*object, podSelectors ...string) error {
	if err := s.cluster.remove(ctx, workloads...); err != nil {
		return err
	}
	for _, selector := range podSelectors {
		pods, options := s.cluster.resource(podKind, s.namespace), metav1.ListOptions{LabelSelector: selector}
		if err := pods.DeleteCollection(ctx, metav1.DeleteOptions{}, options); err != nil {
			return err
		}
	}
	return s.cluster.await(ctx, func(ctx context.Context) (string, error) {
		pods, err := s.livePods(ctx, podSelectors...)
		if len(pods) == 0 {
			return "", err
		}
		return fmt.Sprintf("pod %s still runs on node %s", pods[0].Name, pods[0].Spec.NodeName), nil
	})
}

// podsOf returns a Deployment's or DaemonSet's pods on live nodes, or else says why some are still to come.
func (s *site) podsOf(ctx context.Context, workload *object) (_ []corev1.Pod, pending string, _ error) {
	// A Deployment has the same selector, and no desired number in its status.
	set, err := kube.As[appsv1.DaemonSet](workload)
	if err != nil {
		return nil, "", err
	}
	if set.Status.ObservedGeneration < set.Generation {
		return nil, "Kubernetes has not acted on " + describe(workload), nil
	}
	selector := metav1.FormatLabelSelector(set.Spec.Selector)
	all, err := listAs[corev1.Pod](ctx, s.cluster, podKind, s.namespace, selector)
	if err != nil {
		return nil, "", err
	}
	all = slices.DeleteFunc(all, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil && !slices.Contains(s.notReady, pod.Spec.NodeName)
	})
	if wanted := max(1, int(set.Status.DesiredNumberScheduled)); len(all) < wanted {
		return nil, fmt.Sprintf("%s has %d of its %d pods: see kubectl -n %s get events",
			describe(workload), len(all), wanted, s.namespace), nil
	}
	return slices.DeleteFunc(all, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodFailed || slices.Contains(s.notReady, podstate.Node(&pod))
	}), "", nil
}

// fairleadPods is podsOf for one of Fairlead's roles. It gives up on a pod that keeps failing.
func (s *site) fairleadPods(ctx context.Context, name string) (_ []corev1.Pod, pending string, _ error) {
	workloads, err := s.cluster.listAll(ctx, workloadKinds, s.namespace, install.Selector+",component="+name)
	if len(workloads) == 0 {
		return nil, "Fairlead's " + name + " has been deleted", err
	}
	pods, pending, err := s.podsOf(ctx, workloads[0])
	for _, pod := range pods {
		if len(pod.Status.ContainerStatuses) == 0 {
			continue
		}
		container := pod.Status.ContainerStatuses[0]
		if container.State.Running == nil && container.RestartCount >= failedStarts {
			return nil, "", finalf("pod %s on node %s keeps failing (%s)", pod.Name, pod.Spec.NodeName,
				podstate.Diagnose(&pod).Detail)
		}
	}
	return pods, pending, err
}

func firstUnready(pods []corev1.Pod) string {
	for _, pod := range pods {
		unready := func(c corev1.ContainerStatus) bool { return !c.Ready }
		if len(pod.Status.ContainerStatuses) == 0 || slices.ContainsFunc(pod.Status.ContainerStatuses, unready) {
			return fmt.Sprintf("pod %s is not ready (%s)", pod.Name, podstate.Diagnose(&pod).Detail)
		}
	}
	return ""
}

// awaitReady returns when the pods of one of Fairlead's roles are ready on every live node that should have one.
func (s *site) awaitReady(ctx context.Context, name string) error {
	return s.cluster.await(ctx, func(ctx context.Context) (string, error) {
		pods, pending, err := s.fairleadPods(ctx, name)
		return cmp.Or(pending, firstUnready(pods)), err
	})
}
