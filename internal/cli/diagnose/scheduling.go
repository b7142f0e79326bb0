package diagnose

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/klog/v2"

	"github.com/fairlead-lb/fairlead/internal/view"
)

var nodeOperators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn: selection.In, corev1.NodeSelectorOpNotIn: selection.NotIn,
	corev1.NodeSelectorOpExists: selection.Exists, corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
	corev1.NodeSelectorOpGt: selection.GreaterThan, corev1.NodeSelectorOpLt: selection.LessThan,
}

// wantsSpeaker tells the nodes that should have a speaker: those that the DaemonSet selects or, if speakers are run by
// other means, all.
func (s *Snapshot) wantsSpeaker() func(*view.Node) bool {
	pod := s.speakerPod()
	if pod == nil || slices.ContainsFunc(s.cluster.Nodes, func(n *view.Node) bool {
		return n.Speaker != nil && n.Lease == view.LeaseHeld && !selects(pod, n)
	}) {
		return func(*view.Node) bool { return true }
	}
	return func(node *view.Node) bool { return selects(pod, node) }
}

func selects(pod *corev1.PodTemplateSpec, node *view.Node) bool {
	return labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels)) &&
		affinityAllows(&pod.Spec, node)
}

func affinityAllows(pod *corev1.PodSpec, node *view.Node) bool {
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil {
		return true
	}
	required := pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return required == nil || slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return meets(term.MatchExpressions, node.Labels) &&
			meets(term.MatchFields, labels.Set{"metadata.name": node.Name})
	})
}

func meets(requirements []corev1.NodeSelectorRequirement, set labels.Set) bool {
	return !slices.ContainsFunc(requirements, func(r corev1.NodeSelectorRequirement) bool {
		requirement, err := labels.NewRequirement(r.Key, nodeOperators[r.Operator], r.Values)
		return err != nil || !requirement.Matches(set)
	})
}

// meantFor reports whether a DaemonSet's pod is a node's. Until it is scheduled, only its affinity names the node.
func meantFor(pod *corev1.Pod, node string) bool {
	if pod.Spec.NodeName != "" || pod.Spec.Affinity == nil {
		return pod.Spec.NodeName == node
	}
	return affinityAllows(&pod.Spec, &view.Node{Name: node})
}

func untolerated(pod *corev1.PodTemplateSpec, taints []corev1.Taint) *corev1.Taint {
	for _, taint := range taints {
		tolerates := func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), &taint, true) }
		// A DaemonSet's pods are given tolerations for the node's own conditions.
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/") &&
			!slices.ContainsFunc(pod.Spec.Tolerations, tolerates) {
			return &taint
		}
	}
	return nil
}

// roleContainer finds a role's container among any sidecars, or else returns the first.
func roleContainer(pod *corev1.PodTemplateSpec, role string) corev1.Container {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == role })
	return pod.Spec.Containers[max(0, i)]
}
