package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// This file checks the way back on the wire. While both load balancers run, they answer with the same MACs and Fairlead
// holds the sessions, so MetalLB can be judged only once Fairlead's speakers have stopped. If it fails, a migration
// to Fairlead's own objects puts them back.

const (
	// departureFile is in the backup from when the nodes have observed Fairlead until the check is over.
	departureFile = "fairlead.json"
	forgetStep    = "delete what the nodes have recorded of Fairlead"
	// redialTime outlasts MetalLB's longest wait between two dials, which the overlap can have driven up to 2 minutes.
	redialTime = 150 * time.Second
)

// departure is Fairlead as an undoing found it.
type departure struct {
	// Values have its image, and what the migration carried over.
	Values    install.Values      `json:"values"`
	Objects   []*object           `json:"objects"`
	Addresses map[string][]string `json:"addresses"`
	Observed  observation         `json:"observed"`
}

// wayBack holds MetalLB to what Fairlead served.
type wayBack struct {
	*removal
	saved  *snapshot
	backup string
	// found is nil if there is nothing to hold it to.
	found *departure
}

// plan adds the step that observes Fairlead if that is whole, and otherwise takes what an interrupted run observed.
func (w *wayBack) plan(ctx context.Context, p *Procedure, answers bool, image string) error {
	workloads, err := w.cluster.listAll(ctx, workloadKinds, w.namespace, install.Selector)
	if err != nil {
		return err
	}
	index := func(name string) int {
		return slices.IndexFunc(workloads, func(o *object) bool { return role(o.GetLabels()) == name })
	}
	if text, err := os.ReadFile(w.file()); err == nil && index("controller") < 0 {
		if err := json.Unmarshal(text, &w.found); err != nil {
			return fmt.Errorf("%s is damaged (%w): delete it, or add --force", w.file(), err)
		}
		return nil
	}
	if !answers || index("speaker") < 0 {
		return nil
	}
	w.found = &departure{}
	if w.found.Values, err = w.valuesOf(workloads[index("speaker")], image); err != nil {
		return err
	}
	p.add(true, recordWireStep, func(ctx context.Context) error { return w.record(ctx, workloads) })
	return nil
}

func (w *wayBack) file() string { return filepath.Join(w.backup, departureFile) }

// valuesOf takes the image of Fairlead's speakers, which the nodes have, unless the user has named one.
func (w *wayBack) valuesOf(speakers *object, image string) (values install.Values, err error) {
	template, err := podTemplateOf(speakers)
	if err := errors.Join(err, carryOver(&values, w.saved.workloads())); err != nil {
		return values, err
	}
	if values.ImagePullSecrets = template.Spec.ImagePullSecrets; image == "" {
		image = template.Spec.Containers[0].Image
	}
	return values, values.Image.Set(image)
}

// migration returns one that knows what Fairlead served, and has no steps yet.
func (w *wayBack) migration(ctx context.Context) (m *Migration, err error) {
	m = &Migration{site: w.site, saved: w.saved, addresses: w.found.Addresses, observed: w.found.Observed}
	m.undoing = true
	if m.install, err = install.New(); err != nil {
		return nil, err
	}
	m.install.Namespace, m.install.Values = w.namespace, w.found.Values
	if m.inventory, err = readInventory(ctx, w.cluster, w.namespace); err != nil {
		return nil, err
	}
	input, err := m.readConfiguration(ctx)
	if err != nil {
		return nil, err
	}
	// Fairlead may answer from a node with that label, and the forecast must then not excuse the address.
	m.loaded, m.behaviour.ignoresExcludeLabel = config.Load(input).Config, true
	if m.addresses == nil {
		if m.addresses, err = m.serviceAddresses(ctx); err != nil {
			return nil, err
		}
	}
	return m, m.forecast(ctx)
}

func (w *wayBack) record(ctx context.Context, workloads []*object) error {
	m, err := w.migration(ctx)
	if err != nil {
		return err
	}
	if err := m.observeFormer(ctx); err != nil {
		return err
	}
	// With nothing to restore, a removal finds the objects whose names MetalLB's will take too.
	installed, err := (&removal{site: w.site, others: w.others}).installed(ctx)
	if err != nil {
		return err
	}
	w.found.Objects = slices.Concat(m.inventory.crds, installed, workloads)
	w.found.Addresses, w.found.Observed = m.addresses, m.observed
	text, err := json.Marshal(w.found)
	if err := errors.Join(err, w.forget(ctx), writeDurably(w.file(), text)); err != nil {
		return finalError{err}
	}
	return nil
}

func (w *wayBack) forget(context.Context) error {
	if err := os.Remove(w.file()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// planCheck adds the step that follows the end of Fairlead's speakers.
func (w *wayBack) planCheck(p *Procedure) {
	if w.found != nil {
		p.add(true, "wait until MetalLB serves what Fairlead did", w.check)
		p.Steps[len(p.Steps)-1].planRollBack = w.planReturn
		return
	}
	// A later run would take the file for a check that is still due.
	_, err := os.Stat(w.file())
	p.add(err == nil, forgetStep, w.forget)
}

func (w *wayBack) check(ctx context.Context) error {
	m, err := w.migration(ctx)
	if err != nil {
		return err
	}
	for _, check := range []func(context.Context) error{
		m.confirmAddresses, m.confirmAnswers, m.confirmOpenSessions, m.confirmAddresses, w.forget,
	} {
		if err := check(ctx); err != nil {
			return err
		}
	}
	return nil
}

// confirmOpenSessions has the nodes look again, until each has the sessions that it had. MetalLB reports none itself.
func (m *Migration) confirmOpenSessions(ctx context.Context) error {
	for began, now := time.Now(), (observation{}); ; pause(ctx, pollInterval) {
		nodes, err := m.observers(ctx)
		if err != nil {
			return err
		}
		var missing []session
		for _, node := range nodes {
			for _, peer := range m.loaded.Peers {
				if m.observed.hasSession(node.Name, peer) && !now.hasSession(node.Name, peer) {
					missing = append(missing, session{node.Name, peer.Name})
				}
			}
		}
		if len(missing) == 0 {
			return nil
		}
		if len(now) > 0 && time.Since(began) > min(redialTime, m.cluster.timeout) {
			return finalf("node %s had a session with BGPPeer %s, and has none now", missing[0].node, missing[0].peer)
		}
		if now, err = m.observe(ctx, nodes, nil); err != nil {
			return err
		}
		if len(now) == 0 {
			return finalf("none of MetalLB's speakers runs")
		}
	}
}

// planReturn plans to replace MetalLB again, with Fairlead as it was found.
func (w *wayBack) planReturn(ctx context.Context) (*Procedure, error) {
	m, err := w.migration(ctx)
	if err != nil {
		return nil, err
	}
	for _, o := range w.found.Objects {
		m.wanted = append(m.wanted, withoutServerFields(o))
	}
	// Nothing may keep the speakers from starting, so the answers are asked for only at the end.
	served := m.before
	m.before, m.replacing, m.undoing = nil, true, false
	m.planHandOver(w.backup)
	m.planCleanUp()
	m.add(true, forgetStep, w.forget)
	m.add(true, "wait until the addresses are answered again", func(ctx context.Context) error {
		m.before = served
		return m.confirmAnswers(ctx)
	})
	return &m.Procedure, nil
}
