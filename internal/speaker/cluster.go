package speaker

import (
	"maps"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func (s *speaker) readMirror() {
	changes := s.mirror.Drain()
	changes.Config = s.settings.Update(changes.Config)
	s.state.Update(changes, s.settings.Loaded())
	if changes.Nodes || changes.Config {
		s.chooseLinks()
		s.rebuildCluster()
	}
	for _, key := range changes.Services {
		s.readService(key)
	}
}

// chooseLinks has the Announcer use the links that lead to the LAN, as far as the Node and the advertisements tell.
func (s *speaker) chooseLinks() {
	var hints host.Hints
	if node := s.mirror.Nodes()[s.node]; node != nil {
		hints.NodeAddresses = node.Addresses
	}
	cfg := s.settings.Config()
	for _, pool := range slices.Concat(cfg.Pools, cfg.Retired) {
		for _, ad := range pool.L2 {
			hints.Named = append(hints.Named, ad.Interfaces...)
		}
	}
	s.announcer.ChooseLinks(func(all []host.Interface) []host.Interface { return host.Usable(all, hints) })
}

// HostChanged follows a change to this node's links, or to its hand-over.
func (s *speaker) HostChanged() {
	if s.cluster != nil {
		s.rebuildCluster()
	}
}

// rebuildCluster follows a change to the configuration, a node, or this node's links, any of which can bear on every
// address.
func (s *speaker) rebuildCluster() {
	nodes := maps.Clone(s.mirror.Nodes())
	// Until its links are published the other speakers would take this node for a host outside the cluster.
	own := nodes[s.node]
	if own != nil && (own.Speaker != nil || s.announcer.Started()) {
		// The API's copy of this speaker's own report and Lease may be behind.
		current := *own
		current.Speaker, current.Lease = new(s.announcer.Self()), view.LeaseHeld
		current.Speaker.IgnoresExcludeLabel = s.options.IgnoreExcludeLabel
		if own.Speaker != nil {
			// Faults and sessions count from when they are published, so that all nodes rank alike.
			current.Speaker.Faults, current.Speaker.Peers = own.Speaker.Faults, own.Speaker.Peers
			current.Speaker.ControlPlanes = own.Speaker.ControlPlanes
		}
		nodes[s.node] = &current
	}
	s.cluster = placement.NewCluster(s.settings.Config(), nodes)
	turn := slices.Index(s.cluster.Nodes, nodes[s.node])
	s.announcer.SetPeers(s.cluster.Sessions(s.node), own != nil && own.Cordoned, turn)
	s.announcer.SetNodes(s.cluster.Nodes)
	s.reportSpeaker()
}
