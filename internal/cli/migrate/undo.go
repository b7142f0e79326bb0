package migrate

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

// PlanUndo plans to put MetalLB back from a migration's backup, and to remove Fairlead. It changes nothing.
func PlanUndo(ctx context.Context, client Client, options Options) (*Procedure, error) {
	c := cluster{client, options.Timeout}
	id, err := c.identity(ctx)
	if err != nil {
		return nil, err
	}
	saved, backup, err := chooseBackup(options.Backup, id)
	if err != nil {
		return nil, err
	}
	options.Backup = backup
	return planUndo(ctx, c, saved, options, !options.Force)
}

// planUndo checks the wire only if asked. A roll-back does not, since it has no working Fairlead to return to.
func planUndo(ctx context.Context, c cluster, saved *snapshot, options Options, checkWire bool) (*Procedure, error) {
	backup, force := options.Backup, options.Force
	r, err := newRemoval(ctx, c, saved.workloads()[0].GetNamespace(), saved.Objects)
	if err != nil {
		return nil, err
	}
	record, err := r.cluster.get(ctx, configMapKind, r.namespace, recordName)
	if err != nil {
		return nil, err
	}
	var metalLB inventory
	if err := metalLB.findWorkloads(ctx, c, r.namespace); err != nil {
		return nil, err
	}
	// A MetalLB that is back already may have been upgraded since, so it is not written over.
	restoring := record != nil || len(metalLB.workloads()) == 0
	overlap, err := r.canOverlap(ctx, restoring)
	if err != nil {
		return nil, err
	}
	p := &Procedure{Steps: []*Step{}, force: force, undoing: true}
	way := &wayBack{removal: r, saved: saved, backup: backup}
	// Without the overlap MetalLB starts only after the place of the check, and Fairlead has served nothing.
	if checkWire && (overlap || !restoring) {
		if err := way.plan(ctx, p, overlap && record == nil, options.Image); err != nil {
			return nil, err
		}
	}
	p.add(record != nil, "let any of MetalLB's speakers that still run announce again", r.endSilence)
	planRestore := func() {
		p.add(restoring, fmt.Sprintf("restore MetalLB's objects (%d) from %q", len(r.restored), backup),
			func(ctx context.Context) error { return r.restore(ctx, saved, backup) })
	}
	err = r.planStop(ctx, p, func() {
		if overlap {
			p.add(true, "free the ports of Fairlead's speakers, and leave them running", r.releaseOwnSpeakers)
			planRestore()
			p.add(true, "wait until MetalLB's pods are ready beside Fairlead's speakers", r.awaitMetalLB)
			p.add(!force, "see that MetalLB's speakers accept the configuration", r.checkAccepted)
		}
	}, func() { way.planCheck(p) })
	if err != nil {
		return nil, err
	}
	if !overlap {
		planRestore()
	}
	if err := r.planCleanUp(ctx, p); err != nil {
		return nil, err
	}
	p.add(restoring && !overlap, "wait until MetalLB's pods are ready", r.awaitMetalLB)
	if len(p.Steps) == 0 {
		return p, nil
	}
	return p, r.checkReadable(ctx, p)
}

// restore writes MetalLB's objects. Until it has finished, the record tells the next run that they are incomplete.
func (r *removal) restore(ctx context.Context, saved *snapshot, backup string) error {
	var values install.Values
	if err := carryOver(&values, saved.workloads()); err != nil {
		return err
	}
	if err := r.writeRecord(ctx, values, backup); err != nil {
		return err
	}
	// The DaemonSet then adopts those of its pods that never stopped.
	if err := r.relabel(ctx, metalLBSelectors[0], releasedComponent, "speaker"); err != nil {
		return err
	}
	for _, o := range r.restored {
		live, err := r.cluster.get(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
		if err != nil {
			return err
		}
		if live != nil && live.GetDeletionTimestamp() != nil {
			return fmt.Errorf("%s is still being deleted", describe(live))
		}
		if live != nil && o.GroupVersionKind() == crdKind && !hasStoredVersions(o, live) {
			continue
		}
		if err := r.cluster.put(ctx, withoutServerFields(o)); err != nil {
			return err
		}
	}
	return r.removeRecord(ctx)
}

// hasStoredVersions reports whether a CRD has every version in which the live one has stored objects. The API server
// refuses one that does not, such as an old MetalLB's for BGPPeers, which Fairlead's can stand in for.
func hasStoredVersions(crd, live *object) bool {
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	stored, _, _ := unstructured.NestedStringSlice(live.Object, "status", "storedVersions")
	for _, version := range versions {
		fields, _ := version.(map[string]any)
		stored = slices.DeleteFunc(stored, func(name string) bool { return name == fields["name"] })
	}
	return len(stored) == 0
}

func (r *removal) awaitMetalLB(ctx context.Context) error {
	return r.cluster.await(ctx, func(ctx context.Context) (string, error) {
		var restored inventory
		if err := restored.findWorkloads(ctx, r.cluster, r.namespace); err != nil {
			return "", err
		}
		for _, workload := range restored.workloads() {
			pods, pending, err := r.podsOf(ctx, workload)
			if pending == "" && err == nil {
				pending = firstUnready(pods)
			}
			if pending != "" || err != nil {
				return pending, err
			}
		}
		return "", nil
	})
}
