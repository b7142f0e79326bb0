package diagnose

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/internal/cli/podstate"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// rolloutFindings names the workloads whose pods Kubernetes is still replacing.
func (s *Snapshot) rolloutFindings() []Finding {
	var findings []Finding
	add := func(kind string, w *workload, role, progress string) {
		if progress == "" {
			return
		}
		note := Note{RollingOut, "it is being rolled out: " + progress, "wait for it: fairlead status --wait"}
		stuck := slices.IndexFunc(s.pods, func(pod corev1.Pod) bool {
			state := podstate.Diagnose(&pod).State
			return pod.Labels["component"] == role && pod.DeletionTimestamp == nil &&
				pod.Status.Phase != corev1.PodSucceeded && state != podstate.Running && state != podstate.Starting
		})
		if stuck >= 0 {
			problem := s.podProblem(&s.pods[stuck])
			note.Message, note.Fix = note.Message+", and "+problem.Message, problem.Fix
		}
		findings = append(findings, Finding{config.Warning, kind + "/" + w.Name, note})
	}
	if d := s.deployment; d.rollsOut() {
		add("Deployment", d, "controller", d.progress(d.Status.UpdatedReplicas, max(d.Status.Replicas, d.replicas())))
	}
	if d := s.daemonSet; d.rollsOut() {
		wanted := d.Status.DesiredNumberScheduled
		progress := d.progress(d.Status.UpdatedNumberScheduled, wanted)
		// A speaker that does not run at all is a finding of its own.
		allRun := count(s.cluster.Nodes, (*view.Node).HasRunningSpeaker) >= int(wanted)
		if progress == "" && allRun && d.Status.NumberAvailable < wanted {
			progress = fmt.Sprintf("%d of %d pods are ready", d.Status.NumberAvailable, wanted)
		}
		add("DaemonSet", d, "speaker", progress)
	}
	return findings
}

// rollsOut reports whether Kubernetes replaces a workload's pods by itself. One that it has never acted on has no pods
// to replace: its role is either missing, or run by other means.
func (w *workload) rollsOut() bool {
	return w != nil && w.Status.ObservedGeneration > 0 && !w.Spec.Paused && w.Spec.UpdateStrategy.Type != "OnDelete"
}

// progress says how far a rollout has got, or returns "" if every pod is up to date.
func (w *workload) progress(updated, all int32) string {
	switch {
	case w.Status.ObservedGeneration < w.Generation:
		return "Kubernetes has yet to act on its latest change"
	case updated < all:
		return fmt.Sprintf("%d of %d pods are up to date", updated, all)
	}
	return ""
}
