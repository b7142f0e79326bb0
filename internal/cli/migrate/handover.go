package migrate

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/cli/podstate"
	"github.com/fairlead-lb/fairlead/internal/kube"
)

// This file hands the addresses from MetalLB's speakers to Fairlead's, which start beside them.
//
// A program does not hear what another on its own node sends. So Fairlead's speaker on the node for which MetalLB
// answers finds the address vacant and claims it, while those on other nodes hear MetalLB and leave it. Both then
// answer with the same MAC.

const (
	// releasedComponent replaces the component label of MetalLB's speaker pods, so that Fairlead's DaemonSet, which has
	// the same selector, does not take them for outdated pods of its own.
	releasedComponent = "metallb-speaker"
	// settleTime is longer than a starting speaker waits before it claims an address.
	settleTime = 5 * time.Second
	// silenceTime lets MetalLB's speakers see that they are silenced before the first of them stops.
	silenceTime = time.Second
)

// releaseSpeakers deletes MetalLB's DaemonSet, whose name Fairlead's may need, and leaves its pods running.
func (m *Migration) releaseSpeakers(ctx context.Context) error {
	if err := m.cluster.orphan(ctx, m.inventory.speakers...); err != nil {
		return err
	}
	if err := m.relabel(ctx, metalLBSelectors[0], "speaker", releasedComponent); err != nil {
		return err
	}
	// Fairlead's DaemonSet would adopt these too, and kubectl rollout undo would then bring back MetalLB's image.
	revisions, err := listMetalLB(ctx, m.cluster, revisionKind, m.namespace)
	if err != nil {
		return err
	}
	return m.cluster.remove(ctx, slices.DeleteFunc(revisions, func(o *object) bool {
		return role(o.GetLabels()) != "speaker"
	})...)
}

// relabel changes the component label of the pods that a selector picks. Those of MetalLB's chart have none.
func (s *site) relabel(ctx context.Context, selector, from, to string) error {
	pods, err := s.cluster.list(ctx, podKind, s.namespace, selector+",component="+from)
	if err != nil {
		return err
	}
	return forEach(ctx, pods, func(ctx context.Context, pod *object) error {
		return s.cluster.patch(ctx, pod, fmt.Appendf(nil, `{"metadata":{"labels":{"component":%q}}}`, to))
	})
}

func (m *Migration) startSpeakers(ctx context.Context) error {
	objects := m.wantedFor(true)
	i := slices.IndexFunc(objects, func(o *object) bool { return o.GroupVersionKind() == daemonSetKind })
	var err error
	if objects[i], err = m.withoutTakenPorts(ctx, objects[i]); err != nil {
		return err
	}
	// The DaemonSet is to adopt any speakers that an interrupted undoing has left running.
	if err := m.relabel(ctx, install.Selector, ourReleasedComponent, "speaker"); err != nil {
		return err
	}
	if err := m.cluster.putAll(ctx, objects); err != nil {
		return err
	}
	var settled settling
	return m.cluster.await(ctx, func(ctx context.Context) (string, error) {
		return m.pendingSpeakers(ctx, &settled)
	})
}

// withoutTakenPorts leaves out the declaration of a container's ports if MetalLB's pods declare one of them, as they do
// before v0.16: the scheduler would not put both pods on one node. The speaker opens the port when it becomes free.
func (m *Migration) withoutTakenPorts(ctx context.Context, set *object) (*object, error) {
	pods, err := m.metalLBPods(ctx, "speaker")
	if err != nil {
		return nil, err
	}
	taken := map[int32]bool{}
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			for _, port := range container.Ports {
				taken[port.ContainerPort] = true
			}
		}
	}
	typed, err := kube.As[appsv1.DaemonSet](set)
	if err != nil {
		return nil, err
	}
	isTaken := func(port corev1.ContainerPort) bool { return taken[port.ContainerPort] }
	if !slices.ContainsFunc(typed.Spec.Template.Spec.Containers[0].Ports, isTaken) {
		return set, nil
	}
	set = set.DeepCopy()
	path := []string{"spec", "template", "spec", "containers"}
	containers, _, _ := unstructured.NestedSlice(set.Object, path...)
	delete(containers[0].(map[string]any), "ports")
	return set, unstructured.SetNestedSlice(set.Object, containers, path...)
}

// settling is how many addresses each speaker answers for, and since when that has not changed.
type settling struct {
	counts map[string]int32
	since  time.Time
}

// pendingSpeakers says why MetalLB's speakers cannot leave yet. The pods' readiness does not tell, since MetalLB may
// hold the health port and answer the probes.
func (m *Migration) pendingSpeakers(ctx context.Context, settled *settling) (string, error) {
	before := *settled
	*settled = settling{}
	pods, pending, err := m.fairleadPods(ctx, "speaker")
	if pending != "" || err != nil {
		return pending, err
	}
	speakers, err := listAs[v1alpha1.Speaker](ctx, m.cluster, speakerKind, m.namespace, "")
	if err != nil {
		return "", err
	}
	counts := map[string]int32{}
	for _, speaker := range speakers {
		counts[speaker.Name] = speaker.Status.AnnouncedCount
	}
	for _, pod := range pods {
		running := len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Running != nil
		if _, reported := counts[pod.Spec.NodeName]; !running || !reported {
			return fmt.Sprintf("the speaker of node %s has not started (pod %s: %s)",
				podstate.Node(&pod), pod.Name, podstate.Diagnose(&pod).Detail), nil
		}
	}
	if *settled = before; !maps.Equal(counts, before.counts) {
		*settled = settling{counts, time.Now()}
	}
	if time.Since(settled.since) < settleTime {
		return "Fairlead's speakers are still dividing the addresses", nil
	}
	return m.pendingAnswers(ctx, speakers)
}

// pendingAnswers names an address for which MetalLB is known to answer, and none of Fairlead's speakers does.
func (m *Migration) pendingAnswers(ctx context.Context, speakers []v1alpha1.Speaker) (string, error) {
	answered := map[string]bool{}
	for _, speaker := range speakers {
		listed := 0
		for _, link := range speaker.Status.Links {
			listed += len(link.Announced)
			for _, address := range link.Announced {
				answered[address] = true
			}
		}
		if listed < int(speaker.Status.AnnouncedCount) {
			return "", nil // A Speaker lists only so many, so the counts must do.
		}
	}
	owed, err := m.stillOwed(ctx)
	for _, was := range owed {
		if was.source != byRule && len(was.answering) > 0 && !answered[was.addr.String()] {
			return fmt.Sprintf("node %s answered for %s of Service %s under MetalLB, and none of Fairlead's "+
				"speakers does", was.answering[0], was.addr, was.service), nil
		}
	}
	return "", err
}

// stopSpeakers ends MetalLB's speakers, and with them its BGP sessions.
func (m *Migration) stopSpeakers(ctx context.Context) error {
	if err := m.silence(ctx); err != nil {
		return err
	}
	if err := m.stopMetalLB(ctx, "speaker", nil); err != nil {
		return err
	}
	// Read again, because a speaker that was still running would have written its own anew.
	var left inventory
	if err := left.findFRR(ctx, m.cluster, m.namespace); err != nil {
		return err
	}
	if err := m.cluster.remove(ctx, slices.DeleteFunc(left.frr, func(o *object) bool {
		return !contains(m.inventory.frr, o)
	})...); err != nil {
		return err
	}
	if err := m.endSilence(ctx); err != nil {
		return err
	}
	return m.awaitReady(ctx, "speaker")
}

// silence makes all of MetalLB's speakers give up the layer 2 addresses at once. Without it, those that stop last take
// over from those that stop first, and draw open connections to nodes that reset them.
//
// It adds an empty entry to each Service's status.loadBalancer.ingress. MetalLB's speakers withdraw a Service that has
// one, while kube-proxy and Fairlead pass over it.
func (m *Migration) silence(ctx context.Context) error {
	pods, err := m.metalLBPods(ctx, "speaker")
	if len(pods) < 2 {
		return err
	}
	services, err := m.cluster.list(ctx, serviceKind, "", "")
	if err != nil {
		return err
	}
	services = slices.DeleteFunc(services, func(o *object) bool {
		return !slices.ContainsFunc(m.addresses[o.GetNamespace()+"/"+o.GetName()], m.isLayer2)
	})
	err = m.cluster.editStatuses(ctx, services, func(service *object) {
		editIngress(service, func(entries []any) []any {
			return append(slices.DeleteFunc(entries, isEmptyEntry), map[string]any{})
		})
	})
	if err == nil && len(services) > 0 {
		pause(ctx, silenceTime)
	}
	return err
}

func (m *Migration) isLayer2(address string) bool {
	addr, _ := netip.ParseAddr(address) // checkAddresses has refused what is no address.
	pool := m.loaded.PoolOf(addr)
	return pool != nil && len(pool.L2) > 0
}

// endSilence undoes silence.
func (s *site) endSilence(ctx context.Context) error {
	services, err := s.cluster.list(ctx, serviceKind, "", "")
	if err != nil {
		return err
	}
	return s.cluster.editStatuses(ctx, services, func(service *object) {
		editIngress(service, func(entries []any) []any { return slices.DeleteFunc(entries, isEmptyEntry) })
	})
}

// editIngress changes the entries of a Service that has some.
func editIngress(service *object, change func([]any) []any) {
	path := []string{"status", "loadBalancer", "ingress"}
	if entries, _, _ := unstructured.NestedSlice(service.Object, path...); len(entries) > 0 {
		_ = unstructured.SetNestedSlice(service.Object, change(entries), path...) // The path has just been read.
	}
}

func isEmptyEntry(entry any) bool {
	fields, _ := entry.(map[string]any)
	return len(fields) == 0
}
