package podstate

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Node returns the node that a pod is on or, until it is scheduled, the one that its DaemonSet has made it for.
func Node(pod *corev1.Pod) string {
	if a := pod.Spec.Affinity; pod.Spec.NodeName == "" && a != nil && a.NodeAffinity != nil {
		if required := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			for _, term := range required.NodeSelectorTerms {
				if len(term.MatchFields) == 1 && len(term.MatchFields[0].Values) == 1 {
					return term.MatchFields[0].Values[0]
				}
			}
		}
	}
	return pod.Spec.NodeName
}

// Selects reports whether a pod's nodeSelector and required affinity admit a node.
func Selects(pod *corev1.PodSpec, node string, labels map[string]string) bool {
	// A term that does not parse matches nothing, for the scheduler too.
	matches, _ := nodeaffinity.NewRequiredNodeAffinity(pod.NodeSelector, pod.Affinity).
		Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node, Labels: labels}})
	return matches
}

// Untolerated returns a taint that keeps a DaemonSet's pod off a node, if there is one.
func Untolerated(pod *corev1.PodSpec, taints []corev1.Taint) (corev1.Taint, bool) {
	// A DaemonSet's pods are given tolerations for the node's own conditions.
	repels := func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(t.Key, "node.kubernetes.io/")
	}
	return scheduling.FindMatchingUntoleratedTaint(klog.Background(), taints, pod.Tolerations, repels, true)
}
