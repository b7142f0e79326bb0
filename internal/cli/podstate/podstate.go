// Package podstate says why a pod does not run, and which node it is meant for.
package podstate

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// State is how far a pod has got. It reads as the rest of a sentence that begins with the pod's name.
type State string

// The states of a pod.
const (
	Unschedulable State = "cannot be scheduled"
	NoImage       State = "cannot get its image"
	Starting      State = "has not started"
	OutOfMemory   State = "ran out of memory"
	Exited        State = "has exited"
	Running       State = "runs"
)

// Diagnosis is a pod's state, with the kubelet's or the scheduler's own words on it.
type Diagnosis struct {
	State  State
	Detail string
}

// Diagnose goes by the first container that does not run, since a sidecar may run while the role does not.
func Diagnose(pod *corev1.Pod) Diagnosis {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return Diagnosis{Unschedulable, words(condition.Reason, condition.Message)}
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		waiting := container.State.Waiting
		ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
		switch {
		case container.State.Running != nil:
		case waiting != nil && strings.Contains(waiting.Reason, "Image"):
			return Diagnosis{NoImage, words(container.Image, waiting.Reason, waiting.Message)}
		case ended != nil:
			how := strings.TrimPrefix(fmt.Sprintf("%s, exit code %d", ended.Reason, ended.ExitCode), ", ")
			if ended.Reason == "OOMKilled" {
				return Diagnosis{OutOfMemory, how}
			}
			return Diagnosis{Exited, words(how, ended.Message)}
		case waiting != nil:
			return Diagnosis{Starting, words(waiting.Reason, waiting.Message)}
		}
	}
	detail := cmp.Or(words(pod.Status.Reason, pod.Status.Message), string(pod.Status.Phase), "no status yet")
	for _, container := range pod.Status.ContainerStatuses {
		if container.State.Running != nil {
			return Diagnosis{Running, detail}
		}
	}
	return Diagnosis{Starting, detail}
}

// words joins the parts of a report that are not empty.
func words(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part = strings.TrimSpace(part); part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, ": ")
}
