package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Step is one thing that a migration does. Doing it twice does no harm.
type Step struct {
	Description string `json:"description"`
	Done        bool   `json:"done"`

	run func(context.Context) error
}

// plan lists the steps. With MetalLB's workloads already replaced by an apply, only the cleaning up is left.
func (m *Migration) plan(backup string) []*Step {
	s := m.inventory
	var steps []*Step
	add := func(needed bool, description string, run func(context.Context) error) {
		if needed {
			steps = append(steps, &Step{Description: description, run: run})
		}
	}
	removal := func(objects []*object, why string) {
		add(len(objects) > 0, "delete "+describe(objects...)+why, func(ctx context.Context) error {
			return m.cluster.remove(ctx, objects...)
		})
	}
	add(len(s.workloads()) > 0, "run "+m.install.Image().String()+" once on each of MetalLB's nodes", m.checkImage)
	add(m.replacing, "stop MetalLB's controller", func(ctx context.Context) error {
		if err := m.writeRecord(ctx); err != nil {
			return err
		}
		return m.stop(ctx, "controller", s.controllers)
	})
	removal(s.webhooks, ", which would refuse every edit")
	add(len(s.converting()) > 0, "take the conversion webhook out of "+describe(s.converting()...), m.endConversion)
	add(m.replacing, "install Fairlead's CRDs and controller, and wait until it is ready", m.startController)
	add(m.replacing, "replace all of MetalLB's speakers at once, and wait until Fairlead's are ready",
		m.replaceSpeakers)
	removal(s.releases, ", so that helm uninstall cannot delete the configuration")
	removal(slices.DeleteFunc(slices.Concat(s.frr, s.leftovers), func(o *object) bool {
		return m.replacing && (contains(m.wanted, o) || contains(s.frr, o))
	}), "")
	add(m.replacing, fmt.Sprintf("check that no address has changed (Services: %d)", len(m.addresses)), m.finish)
	if len(steps) == 0 {
		return []*Step{}
	}
	return slices.Insert(steps, 0, &Step{
		Description: fmt.Sprintf("back up the configuration and MetalLB's own objects to %q", backup),
		run:         func(context.Context) error { return m.backUp(backup) },
	})
}

func (m *Migration) endConversion(ctx context.Context) error {
	patch := []byte(`{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
	for _, crd := range m.inventory.converting() {
		options := metav1.PatchOptions{FieldManager: fieldManager}
		_, err := m.cluster.resourceOf(crd).Patch(ctx, crd.GetName(), types.MergePatchType, patch, options)
		if err != nil {
			return err
		}
	}
	return nil
}

// wantedFor splits Fairlead's objects in two, so that MetalLB's speakers keep their permissions while they run.
func (m *Migration) wantedFor(speaker bool) []*object {
	return slices.DeleteFunc(slices.Clone(m.wanted), func(o *object) bool {
		return strings.HasSuffix(o.GetName(), "speaker") != speaker
	})
}

func (m *Migration) startController(ctx context.Context) error {
	if err := m.cluster.putAll(ctx, m.wantedFor(false)); err != nil {
		return err
	}
	return m.awaitReady(ctx, "controller")
}

func (m *Migration) replaceSpeakers(ctx context.Context) error {
	// Between stopping and starting nothing answers for any address, so an interrupt has to wait.
	uninterrupted := context.WithoutCancel(ctx)
	stopped := errors.Join(m.stop(uninterrupted, "speaker", m.inventory.speakers),
		m.cluster.remove(uninterrupted, m.inventory.frr...))
	// One node whose old speaker will not stop must not keep the others from starting.
	if err := errors.Join(stopped, m.startSpeakers(uninterrupted)); err != nil {
		return err
	}
	return m.awaitReady(ctx, "speaker")
}

func (m *Migration) startSpeakers(ctx context.Context) error {
	for _, old := range m.inventory.speakers {
		live, err := m.cluster.get(ctx, daemonSetKind, old.GetNamespace(), old.GetName())
		if err != nil {
			return err
		}
		if live != nil {
			return fmt.Errorf("MetalLB's %s still exists, so Fairlead's speakers were not started", describe(old))
		}
	}
	return m.cluster.putAll(ctx, m.wantedFor(true))
}

// finish reports each Service that has lost an address, and deletes the record of the migration.
func (m *Migration) finish(ctx context.Context) error {
	now, err := m.serviceAddresses(ctx)
	if err != nil {
		return err
	}
	var changes []error
	for _, service := range slices.Sorted(maps.Keys(m.addresses)) {
		after, exists := now[service]
		lost := func(address string) bool { return !slices.Contains(after, address) }
		if exists && slices.ContainsFunc(m.addresses[service], lost) {
			changes = append(changes,
				fmt.Errorf("%s had %v and now has %v: kubectl describe says why", service, m.addresses[service], after))
		}
	}
	return errors.Join(append(changes, m.removeRecord(ctx))...)
}
