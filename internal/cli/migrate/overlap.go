package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

// This file keeps Fairlead's speakers answering while MetalLB's start again.

// ourReleasedComponent is to Fairlead's pods what releasedComponent is to MetalLB's.
const ourReleasedComponent = "fairlead-speaker"

// noPorts are the arguments with which a speaker leaves its ports free. MetalLB's cannot start without them.
var noPorts = []string{"--port=0", "--health-probe-port=0"}

// canOverlap reports whether Fairlead's speakers are all that answers, or an interrupted run has released them.
func (r *removal) canOverlap(ctx context.Context, restoring bool) (bool, error) {
	released, err := r.livePods(ctx, install.Selector+",component="+ourReleasedComponent)
	if len(released) > 0 || err != nil {
		return err == nil, err
	}
	theirs, err := r.metalLBPods(ctx, "speaker")
	if !restoring || len(theirs) > 0 || err != nil {
		return false, err
	}
	ours, err := r.livePods(ctx, install.Selector+",component=speaker")
	ready := func(pod corev1.Pod) bool { return firstUnready([]corev1.Pod{pod}) == "" }
	return slices.ContainsFunc(ours, ready), err
}

// releaseOwnSpeakers frees the ports of Fairlead's speakers and the name of their DaemonSet, and leaves them running.
// If Kubernetes does not restart them in time, it stops them instead, since they would keep MetalLB's from starting.
func (r *removal) releaseOwnSpeakers(ctx context.Context) error {
	sets, err := r.cluster.list(ctx, daemonSetKind, r.namespace, install.Selector+",component=speaker")
	if err != nil {
		return err
	}
	for _, set := range sets {
		switch err := r.freePorts(ctx, set); {
		case errors.As(err, new(finalError)):
			return r.stopFairlead(ctx, "speaker", sets)
		case err != nil:
			return err
		}
	}
	if err := r.cluster.orphan(ctx, sets...); err != nil {
		return err
	}
	if err := r.relabel(ctx, install.Selector, "speaker", ourReleasedComponent); err != nil {
		return err
	}
	revisions, err := r.cluster.list(ctx, revisionKind, r.namespace, install.Selector)
	if err != nil {
		return err
	}
	return r.cluster.remove(ctx, revisions...)
}

// freePorts rolls the speakers to ones that listen on no port, which like any upgrade moves no address.
func (r *removal) freePorts(ctx context.Context, set *object) error {
	if next := edited(set, removePorts); next != nil {
		if err := r.cluster.replace(ctx, next); err != nil {
			return err
		}
	}
	return r.cluster.await(ctx, func(ctx context.Context) (string, error) {
		pods, pending, err := r.fairleadPods(ctx, "speaker")
		for _, pod := range pods {
			if !slices.ContainsFunc(pod.Spec.Containers,
				func(c corev1.Container) bool { return slices.Contains(c.Args, noPorts[0]) }) {
				return fmt.Sprintf("pod %s has not been replaced", pod.Name), nil
			}
		}
		if pending == "" {
			pending = firstUnready(pods)
		}
		return pending, err
	})
}

func removePorts(set *object) {
	path := []string{"spec", "template", "spec", "containers"}
	containers, _, _ := unstructured.NestedSlice(set.Object, path...)
	speaker, _ := containers[0].(map[string]any) // The API server takes no pod without a container.
	for _, field := range []string{"ports", "livenessProbe", "readinessProbe", "startupProbe"} {
		delete(speaker, field)
	}
	args, _, _ := unstructured.NestedStringSlice(speaker, "args")
	// These paths are all below one that has just been read.
	_ = unstructured.SetNestedStringSlice(speaker, append(without(args, noPorts), noPorts...), "args")
	_ = unstructured.SetNestedSlice(set.Object, containers, path...)
	// An address may be dark until MetalLB is back, so the roll must not grow with the cluster, or wait for a user.
	_ = unstructured.SetNestedMap(set.Object, map[string]any{
		"type": "RollingUpdate", "rollingUpdate": map[string]any{"maxUnavailable": "33%", "maxSurge": int64(0)},
	}, "spec", "updateStrategy")
}
