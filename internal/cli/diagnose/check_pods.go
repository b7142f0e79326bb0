package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// checkPods says why a role is not running. Its Lease tells whether it runs, since a role may run without a pod.
func (s *Snapshot) checkPods(ctx context.Context) ([]Finding, error) {
	var findings []Finding
	pods, err := s.api.Builtin().Pods(s.Namespace).List(ctx, metav1.ListOptions{LabelSelector: ourLabel})
	refusal := s.admit(ctx, s.speakerPod())
	if blocked := s.podSecurity(refusal); blocked != nil {
		findings = append(findings, *blocked)
	}
	if _, unknown := s.Unread["leases.coordination.k8s.io"]; unknown {
		return findings, err
	}
	if s.Leader == "" {
		note := s.whyNoController(ctx, pods.Items)
		note.Reason = verdict.NoController
		note.Message = "no controller is running, so no address is given out or changed: " + note.Message
		findings = append(findings, Finding{config.Error, "Deployment/controller", note})
	}
	if s.Unread["nodes"] != nil || s.Unread[speakersResource.GroupResource().String()] != nil {
		return findings, err
	}
	missing, nodesErr := s.missingSpeakers(ctx, pods.Items, refusal)
	return append(findings, missing...), errors.Join(err, nodesErr, s.workloadsUnread)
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

func (s *Snapshot) whyNoController(ctx context.Context, pods []corev1.Pod) Note {
	switch {
	case s.workloadsUnread != nil:
		return Note{Message: "its Lease is not being renewed", Fix: s.kubectl("describe deployment controller")}
	case s.deployment == nil:
		return Note{
			Message: fmt.Sprintf("namespace %q has no Deployment of it", s.Namespace),
			Fix:     s.manifests() + " | kubectl apply -f -",
		}
	case ptr.Deref(s.deployment.Spec.Replicas, 1) == 0:
		return Note{
			Message: "its Deployment is scaled to 0",
			Fix:     s.kubectl("scale deployment %s --replicas=1", s.deployment.Name),
		}
	}
	if i := slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.Labels["component"] == "controller" }); i >= 0 {
		return s.podProblem(&pods[i])
	}
	return s.noPod("deployment "+s.deployment.Name, s.admit(ctx, s.controllerPod()))
}

func (s *Snapshot) noPod(workload string, refusal error) Note {
	switch {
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
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return Note{
				Message: fmt.Sprintf("pod %s cannot be scheduled: %s", pod.Name, condition.Message),
				Fix:     "make room on a node, or change the pod's tolerations, nodeSelector or resources",
			}
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		waiting, ended := container.State.Waiting, container.LastTerminationState.Terminated
		switch {
		case container.State.Running != nil:
			return Note{
				Message: fmt.Sprintf("pod %s runs, but holds no Lease", pod.Name),
				Fix:     "its log says what it waits for: " + s.kubectl("logs %s", pod.Name),
			}
		case waiting != nil && strings.Contains(waiting.Reason, "Image"):
			return Note{
				Message: fmt.Sprintf("pod %s cannot get its image %s (%s)", pod.Name, container.Image, waiting.Reason),
				Fix:     "load that image on every node, or push it to a registry and install with --image",
			}
		case ended != nil && ended.Reason == "OOMKilled":
			return Note{
				Message: fmt.Sprintf("pod %s ran out of memory", pod.Name), Fix: "raise or remove its memory limit",
			}
		case ended != nil:
			return Note{
				Message: fmt.Sprintf("pod %s keeps exiting, with code %d", pod.Name, ended.ExitCode),
				Fix:     "its last lines say why: " + s.kubectl("logs --previous %s", pod.Name),
			}
		}
	}
	return Note{
		Message: fmt.Sprintf("pod %s has not started", pod.Name),
		Fix:     "the Events say why: " + s.kubectl("describe pod %s", pod.Name),
	}
}

func (s *Snapshot) missingSpeakers(ctx context.Context, pods []corev1.Pod, refusal error) ([]Finding, error) {
	nodes, wanted := s.cluster.Nodes, s.wantsSpeaker()
	severity := config.Warning
	if !slices.ContainsFunc(nodes, (*view.Node).HasRunningSpeaker) {
		severity = config.Error
		switch {
		case !s.needsSpeakers():
			return nil, nil
		case s.daemonSet == nil && s.workloadsUnread == nil:
			return []Finding{{severity, "DaemonSet/speaker", Note{
				placement.NoSpeaker,
				fmt.Sprintf("no speaker is running, and namespace %q has no DaemonSet of them", s.Namespace),
				s.manifests() + " | kubectl apply -f -",
			}}}, nil
		case !slices.ContainsFunc(nodes, wanted):
			return []Finding{{severity, "DaemonSet/speaker", Note{
				placement.NoSpeaker, "no speaker is running: the DaemonSet's nodeSelector and affinity match no node",
				"label a node to match, or " + s.kubectl("edit daemonset speaker"),
			}}}, nil
		}
	}
	missing := slices.DeleteFunc(slices.Clone(nodes), func(n *view.Node) bool {
		return n.Speaker != nil && n.Lease == view.LeaseHeld || !wanted(n)
	})
	if len(missing) == 0 {
		return nil, nil
	}
	whole, err := s.api.Builtin().Nodes().List(ctx, metav1.ListOptions{})
	taints := map[string][]corev1.Taint{}
	for _, node := range whole.Items {
		taints[node.Name] = node.Spec.Taints
	}
	var findings []Finding
	for _, node := range missing {
		note := s.whyNoSpeaker(node, taints[node.Name], pods, refusal)
		note.Reason, note.Message = SpeakerMissing, "no speaker is running on it: "+note.Message
		findings = append(findings, Finding{severity, nodeObject(node.Name), note})
	}
	return findings, err
}

func (s *Snapshot) whyNoSpeaker(node *view.Node, taints []corev1.Taint, pods []corev1.Pod, refusal error) Note {
	if !node.Ready {
		return Note{
			Message: "the node is not Ready",
			Fix:     "bring it back, or if it is gone for good: kubectl delete node " + node.Name,
		}
	}
	isItsSpeaker := func(p corev1.Pod) bool { return p.Labels["component"] == "speaker" && meantFor(&p, node.Name) }
	if i := slices.IndexFunc(pods, isItsSpeaker); i >= 0 {
		return s.podProblem(&pods[i])
	}
	if s.daemonSet == nil || !selects(s.speakerPod(), node) {
		return Note{
			Message: "its Lease is not being renewed",
			Fix:     "start fairlead speaker --node-name " + node.Name + " there, or read that process's log",
		}
	}
	if taint := untolerated(s.speakerPod(), taints); taint != nil {
		return Note{
			Message: "the DaemonSet does not tolerate its taint " + taint.ToString(),
			Fix: "add a toleration, or leave the node out with a nodeSelector: " +
				s.kubectl("edit daemonset %s", s.daemonSet.Name),
		}
	}
	return s.noPod("daemonset "+s.daemonSet.Name, refusal)
}
