package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/internal/cli/podstate"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// refusals say why the API server would not take each role's pod. Only doctor asks it.
type refusals struct{ controller, speaker error }

// checkPods asks the API server about the roles' pods, and so can say more than roleFindings alone.
func (s *Snapshot) checkPods(ctx context.Context) ([]Finding, error) {
	var findings []Finding
	refused := refusals{s.admit(ctx, s.controllerPod()), s.admit(ctx, s.speakerPod())}
	if blocked := s.podSecurity(refused.speaker); blocked != nil {
		findings = append(findings, *blocked)
	}
	return append(findings, s.roleFindings(refused)...), errors.Join(s.podsUnread, s.workloadsUnread)
}

// roleFindings says why a role is not running. Its Lease tells whether it runs, since a role may run without a pod.
func (s *Snapshot) roleFindings(refused refusals) []Finding {
	if s.Unread[kube.LeasesResource] != nil {
		return nil
	}
	var findings []Finding
	if s.Leader == "" {
		note := s.whyNoController(refused.controller)
		note.Reason = verdict.NoController
		note.Message = "no controller is running, so no address is given out or changed: " + note.Message
		findings = append(findings, Finding{config.Error, "Deployment/controller", note})
	}
	if s.Unread["nodes"] != nil || s.Unread[kube.Speakers.GroupResource().String()] != nil {
		return findings
	}
	return slices.Concat(findings, s.missingSpeakers(refused.speaker), s.rolloutFindings(), s.versionFindings())
}

// errCannotTry means that the user may not ask whether a pod would be admitted.
var errCannotTry = errors.New("no permission to try")

// admit asks, by a dry run, whether the API server would take a workload's pod. Nothing else shows a cluster-wide Pod
// Security default, a quota or a policy engine.
func (s *Snapshot) admit(ctx context.Context, template *corev1.PodTemplateSpec) error {
	if template == nil {
		return nil
	}
	pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: template.Spec}
	pod.Name = template.Labels["component"] + "-dry-run"
	_, err := s.api.Builtin().Pods(s.Namespace).Create(ctx, pod, metav1.CreateOptions{
		DryRun: []string{metav1.DryRunAll},
	})
	if err != nil && !refusedByAdmission(err) {
		return errCannotTry
	}
	return err
}

func (s *Snapshot) podSecurity(refusal error) *Finding {
	labels, _ := s.Mirror.NamespaceLabels(s.Namespace)
	level := labels[enforceLabel]
	switch {
	case refusal == nil:
		return nil
	case strings.Contains(refusal.Error(), "violates PodSecurity"):
	case !errors.Is(refusal, errCannotTry) || level == "" || level == "privileged":
		return nil
	}
	cause := "the cluster's default level"
	if level != "" {
		cause = fmt.Sprintf("the level %q", level)
	}
	return &Finding{config.Error, "Namespace/" + s.Namespace, Note{
		PodSecurity, "Pod Security refuses new speaker pods: " + cause + " forbids the host's network and NET_RAW",
		fmt.Sprintf("kubectl label namespace %s --overwrite %s=privileged", s.Namespace, enforceLabel),
	}}
}

func (s *Snapshot) whyNoController(refusal error) Note {
	switch {
	case s.workloadsUnread != nil:
		return Note{Message: "its Lease is not being renewed", Fix: s.kubectl("describe deployment controller")}
	case s.deployment == nil:
		return Note{
			Message: fmt.Sprintf("namespace %q has no Deployment of it", s.Namespace),
			Fix:     s.manifests() + " | kubectl apply -f -",
		}
	case s.deployment.replicas() == 0:
		return Note{
			Message: "its Deployment is scaled to 0",
			Fix:     s.kubectl("scale deployment %s --replicas=1", s.deployment.Name),
		}
	}
	if pod := s.podOf("controller", ""); pod != nil {
		return s.podProblem(pod)
	}
	return s.noPod("deployment "+s.deployment.Name, refusal)
}

// podOf returns a role's pod on a node or, if that is empty, on any. It returns nil if there is none.
func (s *Snapshot) podOf(role, node string) *corev1.Pod {
	for i := range s.pods {
		if pod := &s.pods[i]; pod.Labels["component"] == role && (node == "" || podstate.Node(pod) == node) {
			return pod
		}
	}
	return nil
}

func (s *Snapshot) noPod(workload string, refusal error) Note {
	switch {
	case s.podsUnread != nil:
		return Note{Message: "its Lease is not being renewed", Fix: s.kubectl("describe %s", workload)}
	case refusal == nil, errors.Is(refusal, errCannotTry):
		return Note{Message: "it has no pod", Fix: "the Events say why: " + s.kubectl("describe %s", workload)}
	case strings.Contains(refusal.Error(), "violates PodSecurity"):
		return Note{
			Message: "Pod Security refuses its pod",
			Fix:     fmt.Sprintf("kubectl label namespace %s --overwrite %s=privileged", s.Namespace, enforceLabel),
		}
	}
	return Note{
		Message: "its pod is refused: " + refusal.Error(),
		Fix:     "fix what the refusal names, or exempt namespace " + s.Namespace + " from that policy or quota",
	}
}

// podProblem says why a pod's role holds no Lease.
func (s *Snapshot) podProblem(pod *corev1.Pod) Note {
	diagnosis := podstate.Diagnose(pod)
	note := Note{Message: fmt.Sprintf("pod %s %s (%s)", pod.Name, diagnosis.State, diagnosis.Detail)}
	switch diagnosis.State {
	case podstate.Unschedulable:
		note.Fix = "make room on a node, or change the pod's tolerations, nodeSelector or resources"
	case podstate.NoImage:
		note.Fix = "load that image on every node, or push it to a registry and install with --image"
	case podstate.Starting:
		note.Fix = "the Events say why: " + s.kubectl("describe pod %s", pod.Name)
	case podstate.OutOfMemory:
		note.Fix = "raise or remove its memory limit"
	case podstate.Exited:
		note.Fix = "its last lines say why: " + s.kubectl("logs --previous %s", pod.Name)
	case podstate.Running:
		note.Message = fmt.Sprintf("pod %s runs, but holds no Lease", pod.Name)
		note.Fix = "its log says what it waits for: " + s.kubectl("logs %s", pod.Name)
	}
	return note
}

// wantsSpeaker tells the nodes that should have a speaker: those that the DaemonSet selects or, if speakers are run by
// other means, all.
func (s *Snapshot) wantsSpeaker() func(*view.Node) bool {
	if s.daemonSet == nil || slices.ContainsFunc(s.cluster.Nodes, func(n *view.Node) bool {
		return n.Speaker != nil && n.Lease == view.LeaseHeld && !s.selected(n)
	}) {
		return func(*view.Node) bool { return true }
	}
	return s.selected
}

func (s *Snapshot) selected(node *view.Node) bool {
	return s.daemonSet != nil && podstate.Selects(&s.speakerPod().Spec, node.Name, node.Labels)
}

// repellingTaint returns the taint for which the DaemonSet gives a node no pod, if there is one.
func (s *Snapshot) repellingTaint(node string) (corev1.Taint, bool) {
	if s.daemonSet == nil || s.podOf("speaker", node) != nil {
		return corev1.Taint{}, false
	}
	return podstate.Untolerated(&s.speakerPod().Spec, s.taints[node])
}

func (s *Snapshot) missingSpeakers(refusal error) []Finding {
	nodes, wanted := s.cluster.Nodes, s.wantsSpeaker()
	severity := config.Warning
	if !slices.ContainsFunc(nodes, (*view.Node).HasRunningSpeaker) {
		severity = config.Error
		switch {
		case !s.needsSpeakers():
			return nil
		case s.daemonSet == nil && s.workloadsUnread == nil:
			return []Finding{{severity, "DaemonSet/speaker", Note{
				placement.NoSpeaker,
				fmt.Sprintf("no speaker is running, and namespace %q has no DaemonSet of them", s.Namespace),
				s.manifests() + " | kubectl apply -f -",
			}}}
		case !slices.ContainsFunc(nodes, wanted):
			return []Finding{{severity, "DaemonSet/speaker", Note{
				placement.NoSpeaker, "no speaker is running: the DaemonSet's nodeSelector and affinity match no node",
				"label a node to match, or " + s.kubectl("edit daemonset speaker"),
			}}}
		}
	}
	var findings []Finding
	for _, node := range nodes {
		if node.Speaker != nil && node.Lease == view.LeaseHeld || !wanted(node) {
			continue
		}
		note := s.whyNoSpeaker(node, refusal)
		note.Reason, note.Message = SpeakerMissing, "no speaker is running on it: "+note.Message
		findings = append(findings, Finding{severity, nodeObject(node.Name), note})
	}
	return findings
}

func (s *Snapshot) whyNoSpeaker(node *view.Node, refusal error) Note {
	if note, dead := s.unheard(node.Name); dead {
		note.Message = "the node is dead or off the LAN, since " + note.Message
		return note
	}
	if !node.Ready {
		return Note{
			Message: "the node is not Ready",
			Fix:     "bring it back, or if it is gone for good: kubectl delete node " + node.Name,
		}
	}
	if pod := s.podOf("speaker", node.Name); pod != nil {
		return s.podProblem(pod)
	}
	if !s.selected(node) {
		return Note{
			Message: "its Lease is not being renewed",
			Fix:     "start fairlead speaker --node-name " + node.Name + " there, or read that process's log",
		}
	}
	if taint, repelled := s.repellingTaint(node.Name); repelled {
		return Note{
			Message: "the DaemonSet does not tolerate its taint " + taint.ToString(),
			Fix: "add a toleration, or leave the node out with a nodeSelector: " +
				s.kubectl("edit daemonset %s", s.daemonSet.Name),
		}
	}
	return s.noPod("daemonset "+s.daemonSet.Name, refusal)
}
