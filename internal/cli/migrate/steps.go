package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

const recordWireStep = "have the nodes record who answers for each address, and which BGP sessions are open"

// plan lists the steps. With MetalLB's workloads already replaced by an apply, only the cleaning up is left.
func (m *Migration) plan(backup string) {
	m.add(true, fmt.Sprintf("back up the configuration and MetalLB's own objects to %q", backup),
		func(context.Context) error { return m.backUp(backup) })
	m.add(len(m.inventory.workloads()) > 0, "run "+m.install.Image().String()+" once on each of MetalLB's nodes",
		m.checkImage)
	m.add(m.replacing, recordWireStep, func(ctx context.Context) error { return m.recordWire(ctx, backup) })

	first := len(m.Steps)
	m.planHandOver(backup)
	m.add(m.replacing, fmt.Sprintf("wait until the Services (%d) are served again", len(m.addresses)), m.confirm)
	if m.replacing && !m.saved.Partial {
		for _, step := range m.Steps[first:] {
			step.planRollBack = func(ctx context.Context) (*Procedure, error) {
				return planUndo(ctx, m.cluster, m.saved, Options{Backup: backup}, false)
			}
		}
	}
	m.planCleanUp()
	if onlyTheBackup := len(m.Steps) == 1; onlyTheBackup {
		m.Steps = []*Step{}
	}
}

// planHandOver adds the steps that start Fairlead and stop MetalLB.
func (m *Migration) planHandOver(backup string) {
	s := m.inventory
	m.add(m.replacing, "stop MetalLB's controller", func(ctx context.Context) error {
		m.Begun = true
		if err := m.writeRecord(ctx, m.install.Values, backup); err != nil {
			return err
		}
		return m.stopMetalLB(ctx, "controller", s.controllers)
	})
	m.planRemoval(s.webhooks, ", which would refuse every edit")
	m.add(len(s.converting()) > 0, "take the conversion webhook out of "+describe(s.converting()...), m.endConversion)
	m.add(m.replacing, "delete MetalLB's DaemonSet, and leave its speakers running", m.releaseSpeakers)
	m.add(m.replacing, "install Fairlead's CRDs and controller, and wait until it is ready", m.startController)
	m.add(m.replacing, "start Fairlead's speakers beside MetalLB's, and wait until they answer", m.startSpeakers)
	m.add(m.replacing, "stop all of MetalLB's speakers at once", m.stopSpeakers)
}

func (m *Migration) planCleanUp() {
	s := m.inventory
	m.planRemoval(s.releases, ", so that helm uninstall cannot delete the configuration")
	m.planRemoval(slices.DeleteFunc(slices.Concat(s.frr, s.leftovers), func(o *object) bool {
		return m.replacing && (contains(m.wanted, o) || contains(s.frr, o))
	}), "")
	m.add(m.replacing, "delete the record of the migration", m.removeRecord)
}

func (m *Migration) planRemoval(objects []*object, why string) {
	m.add(len(objects) > 0, "delete "+describe(objects...)+why, func(ctx context.Context) error {
		return m.cluster.remove(ctx, objects...)
	})
}

func (m *Migration) endConversion(ctx context.Context) error {
	patch := []byte(`{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
	for _, crd := range m.inventory.converting() {
		if err := m.cluster.patch(ctx, crd, patch); err != nil {
			return err
		}
	}
	return nil
}

// wantedFor splits Fairlead's objects in two, so that MetalLB's speakers keep their permissions until ours start.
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
