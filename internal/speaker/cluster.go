package speaker

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// host is what the speaker knows of its own node's network.
type host struct {
	interfaces []layer2.Interface
	// links are the usable interfaces whose sockets are open; linkErrors say why the others' are not.
	links      []view.Link
	linkErrors []error
	// kernelAnswered are the addresses for which the kernel answers, whoever is elected.
	kernelAnswered map[netip.Addr]bool
	// ownAddresses are those of all its interfaces, usable or not.
	ownAddresses     map[netip.Addr]bool
	kubeProxyHealthy bool
}

func (s *speaker) readMirror() {
	changes := s.mirror.Drain()
	changes.Config = s.settings.Update(changes.Config)
	s.state.Update(changes, s.settings.Loaded())
	if changes.Nodes || changes.Config {
		s.refreshLinks()
		s.rebuildCluster()
	}
	for _, key := range changes.Services {
		s.readService(key)
	}
}

// refreshLinks picks the usable links afresh, and reports whether they have changed.
func (s *speaker) refreshLinks() bool {
	var hints layer2.Hints
	if node := s.mirror.Nodes()[s.node]; node != nil {
		hints.NodeAddresses = node.Addresses
	}
	cfg := s.settings.Config()
	for _, pool := range slices.Concat(cfg.Pools, cfg.Retired) {
		for _, ad := range pool.L2 {
			hints.Named = append(hints.Named, ad.Interfaces...)
		}
	}
	usable := layer2.Usable(s.interfaces, hints)
	answered, own := layer2.KernelAnswered(s.interfaces, usable), layer2.Addresses(s.interfaces)
	for addr := range s.addresses {
		if answered[addr] != s.kernelAnswered[addr] || own[addr] != s.ownAddresses[addr] {
			s.pending[addr] = struct{}{}
		}
	}
	was := s.links
	s.kernelAnswered, s.ownAddresses = answered, own
	s.table.SetSelf(layer2.MainAddresses(s.interfaces))
	s.links, s.linkErrors = s.wire.SetLinks(usable)
	return !reflect.DeepEqual(was, s.links)
}

// rebuildCluster follows a change to the configuration, a node, or this node's links, any of which can bear on every
// address.
func (s *speaker) rebuildCluster() {
	nodes := maps.Clone(s.mirror.Nodes())
	// Until its links are published the other speakers would take this node for a host outside the cluster.
	if own := nodes[s.node]; own != nil && (own.Speaker != nil || s.machine != nil) {
		// The API's copy of this speaker's own report and Lease may be behind.
		current := *own
		current.Speaker = &view.Speaker{
			Links: s.links, IgnoresExcludeLabel: s.options.IgnoreExcludeLabel, HandOver: s.handsOver(),
		}
		if own.Speaker != nil {
			// Faults count from when they are published, so that all nodes rank alike.
			current.Speaker.Faults = own.Speaker.Faults
		}
		current.Lease = view.LeaseHeld
		nodes[s.node] = &current
		if s.machine == nil {
			s.machine = election.New(s.options.Election, time.Now())
		}
	}
	s.cluster = placement.NewCluster(s.settings.Config(), nodes)
	s.router.SetPeers(s.cluster.Sessions(s.node), nodes[s.node] != nil && nodes[s.node].Cordoned)
	s.wire.SetNodes(s.cluster.Nodes)
	s.handOvers.SetNodes(time.Now(), s.cluster.Nodes, s.links)
	if s.machine != nil {
		s.machine.SetNodes(time.Now(), s.cluster.Nodes)
	}
	for addr := range s.addresses {
		s.pending[addr] = struct{}{}
	}
	s.reportSpeaker()
}
