// Package migrate replaces MetalLB in a running cluster, puts it back, and uninstalls Fairlead. Each reads what is
// there, and plans the steps that are still needed, so a run that was cut short is finished by the next.
package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// Options are the user's choices, besides the installation itself.
type Options struct {
	// Backup is a directory: a new one for a migration, and a migration's for its undoing.
	Backup string
	// Timeout bounds each wait for pods.
	Timeout time.Duration
	// ImageGiven prefers the installation's image to the one that an interrupted run recorded.
	ImageGiven bool
	// Image, if set, runs an undoing's observers in place of the image of Fairlead's speakers.
	Image string
	// Force goes on although the checks predict a loss of traffic.
	Force bool
}

// Migration is a plan for one cluster.
type Migration struct {
	// Procedure has no steps if nothing of MetalLB is left. Otherwise they begin with the backup.
	Procedure
	// Idle names, after Run, each Service that is not Ready and that MetalLB did not announce either.
	// Dark names those that it did announce, and that Options.Force has given up.
	Idle, Dark []string
	// Unheard names the layer 2 addresses for which no node heard MetalLB, and so none can confirm Fairlead.
	Unheard []string
	// Begun is true once this run or an earlier one has changed MetalLB.
	Begun bool

	site
	install   *install.Install
	inventory *inventory
	// replacing is false if Fairlead's workloads were put in by other means, which leaves only the cleaning up.
	replacing bool
	// wanted are Fairlead's objects.
	wanted        []*object
	configuration []*object
	// addresses are those of each Service that MetalLB serves, by namespace/name.
	addresses map[string][]string
	// before says how MetalLB announces each address, and observed is the nodes' evidence of that, once there is any.
	before   []served
	observed observation
	// goingDark has the Services that Fairlead will not announce in full.
	goingDark map[string]bool
	// behaviour is MetalLB's.
	behaviour behaviour
	// loaded is the configuration as Fairlead reads it.
	loaded *config.Config
	// saved is what the backup holds of MetalLB.
	saved *snapshot
}

// Replaces reports whether the migration installs Fairlead, and does not only clean up after MetalLB.
func (m *Migration) Replaces() bool { return m.replacing }

// Plan reads the cluster and changes nothing.
func Plan(ctx context.Context, client Client, in *install.Install, options Options) (*Migration, error) {
	m := &Migration{install: in, Procedure: Procedure{force: options.Force}}
	var err error
	if m.site, err = newSite(ctx, cluster{client, options.Timeout}, in.Namespace); err != nil {
		return nil, err
	}
	if m.inventory, err = readInventory(ctx, m.cluster, in.Namespace); err != nil {
		return nil, err
	}
	earlier, err := m.readRecord(ctx)
	if err != nil {
		return nil, err
	}
	if err := m.chooseValues(ctx, earlier, options.ImageGiven); err != nil {
		return nil, err
	}
	if m.saved, err = m.takeSnapshot(ctx, earlier); err != nil {
		return nil, err
	}
	if m.Begun = earlier != nil; m.Begun && !m.saved.Partial {
		m.observed = readObservation(earlier.backup)
	}
	if m.behaviour, err = m.saved.behaviour(); err != nil {
		return nil, err
	}
	m.behaviour.carryOver(&in.Values)
	if m.wanted, err = wantedObjects(in); err != nil {
		return nil, err
	}
	if m.addresses, err = m.serviceAddresses(ctx); err != nil {
		return nil, err
	}
	if err := m.check(ctx); err != nil {
		return nil, err
	}
	m.plan(options.Backup)
	return m, nil
}

// chooseValues works out the installation's values, and whether there is anything to replace.
func (m *Migration) chooseValues(ctx context.Context, earlier *record, imageGiven bool) error {
	image := m.install.Values.Image
	if earlier != nil {
		m.install.Values = earlier.values
	}
	if imageGiven {
		m.install.Values.Image = image
	}
	if m.replacing = earlier != nil || len(m.inventory.workloads()) > 0; m.replacing {
		return errors.Join(carryOver(&m.install.Values, m.inventory.workloads()),
			m.cluster.fitPolicy(ctx, &m.install.Values))
	}
	if others := m.inventory.elsewhere; len(others) > 0 {
		return fmt.Errorf("MetalLB is in namespace %[1]s, not %[2]s: add --namespace %[1]s",
			others[0].GetNamespace(), m.install.Namespace)
	}
	ours, err := m.cluster.list(ctx, daemonSetKind, m.install.Namespace, install.Selector)
	if err == nil && len(ours) == 0 {
		return errors.New("this cluster has no Deployment or DaemonSet with MetalLB's labels: for a new install, " +
			"use fairlead manifests")
	}
	return err
}

// wantedObjects leaves out the Namespace, which admits MetalLB's speakers already and may be shared.
func wantedObjects(in *install.Install) ([]*object, error) {
	manifest, err := in.Render()
	if err != nil {
		return nil, err
	}
	objects, err := decodeObjects(manifest)
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, func(o *object) bool { return o.GroupVersionKind() == namespaceKind })
	carried, err := carriedValues(in)
	return append(objects, carried), err
}

func decodeObjects(documents []byte) ([]*object, error) {
	var objects []*object
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(documents)); ; {
		o := &object{}
		switch err := decoder.Decode(o); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case len(o.Object) > 0:
			objects = append(objects, o)
		}
	}
}
