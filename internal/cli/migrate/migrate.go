// Package migrate replaces MetalLB in a running cluster. It reads what is there, checks that Fairlead can take it
// over, and plans the steps that are still needed, so a run that was cut short is finished by the next.
package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// Options are the user's choices, besides the installation itself.
type Options struct {
	// Backup is a directory that does not exist yet.
	Backup string
	// Timeout bounds each wait for pods.
	Timeout time.Duration
	// ImageGiven prefers the installation's image to the one that an interrupted run recorded.
	ImageGiven bool
}

// Migration is a plan for one cluster.
type Migration struct {
	// Problems with the severity of an error forbid Run.
	Problems []config.Problem
	// Steps begin with the backup. There are none if nothing of MetalLB is left.
	Steps []*Step

	cluster   cluster
	install   *install.Install
	inventory *inventory
	// replacing is false if Fairlead's workloads were put in by other means, which leaves only the cleaning up.
	replacing bool
	// wanted are Fairlead's objects.
	wanted        []*object
	configuration []*object
	// addresses are those of each Service that MetalLB serves, by namespace/name.
	addresses map[string][]string
	// notReady names the nodes that are not Ready.
	notReady []string
}

// Plan reads the cluster and changes nothing.
func Plan(ctx context.Context, client dynamic.Interface, in *install.Install, options Options) (*Migration, error) {
	m := &Migration{cluster: cluster{client, options.Timeout}, install: in}
	var err error
	if m.inventory, err = readInventory(ctx, m.cluster, in.Namespace); err != nil {
		return nil, err
	}
	if err := m.chooseValues(ctx, options.ImageGiven); err != nil {
		return nil, err
	}
	if m.wanted, err = wantedObjects(in); err != nil {
		return nil, err
	}
	if m.notReady, err = m.notReadyNodes(ctx); err != nil {
		return nil, err
	}
	if m.addresses, err = m.serviceAddresses(ctx); err != nil {
		return nil, err
	}
	if err := m.check(ctx); err != nil {
		return nil, err
	}
	m.Steps = m.plan(options.Backup)
	return m, nil
}

// chooseValues works out the installation's values, and whether there is anything to replace.
func (m *Migration) chooseValues(ctx context.Context, imageGiven bool) error {
	image := m.install.Values.Image
	resumed, err := m.resume(ctx)
	if err != nil {
		return err
	}
	if imageGiven {
		m.install.Values.Image = image
	}
	if m.replacing = resumed || len(m.inventory.workloads()) > 0; m.replacing {
		return carryOver(&m.install.Values, m.inventory)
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
	var objects []*object
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest)); ; {
		o := &object{}
		switch err := decoder.Decode(o); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case o.GetKind() != "Namespace":
			objects = append(objects, o)
		}
	}
}

// Run carries out the steps, and calls starting with the index of each.
func (m *Migration) Run(ctx context.Context, starting func(int)) error {
	for i, step := range m.Steps {
		starting(i)
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("step %d failed: %w. Run the command again to go on from here", i+1, err)
		}
		step.Done = true
	}
	return nil
}
