package migrate

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/cli/observe"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// observation has each node's report, by its name. It is nil if the nodes have not looked.
type observation map[string]observe.Report

// hearing says that on one of its links, a node has heard another answer for an address.
type hearing struct {
	observe.Answer
	listener, answerer string
}

// hearings leaves out the answers of hosts outside the cluster, which are no load balancer's.
func (o observation) hearings() (all []hearing) {
	nodes, owners := slices.Sorted(maps.Keys(o)), map[string]string{}
	for _, node := range nodes {
		for _, mac := range o[node].MACs {
			owners[mac] = node
		}
	}
	for _, node := range nodes {
		for _, answer := range o[node].Answers {
			if owner, known := owners[answer.MAC]; known {
				all = append(all, hearing{answer, node, owner})
			}
		}
	}
	return all
}

// answering returns the nodes that were heard to answer for each address.
func (o observation) answering() map[netip.Addr][]string {
	nodes := map[netip.Addr][]string{}
	for _, h := range o.hearings() {
		if !slices.Contains(nodes[h.Address], h.answerer) {
			nodes[h.Address] = append(nodes[h.Address], h.answerer)
		}
	}
	return nodes
}

// onSomeSubnet reports whether any node has a link on an address's subnet.
func (o observation) onSomeSubnet(addr netip.Addr) bool {
	for _, report := range o {
		if slices.ContainsFunc(report.Subnets, func(subnet netip.Prefix) bool { return subnet.Contains(addr) }) {
			return true
		}
	}
	return false
}

// unanswered returns the earlier hearings that have no match in this observation. A node cannot hear itself, so one
// that the others now hear answering needs none.
func (o observation) unanswered(earlier []hearing) []hearing {
	type place struct {
		addr       netip.Addr
		node, link string
	}
	heard, answering := map[place]bool{}, o.answering()
	for _, h := range o.hearings() {
		heard[place{h.Address, h.listener, h.Link}] = true
	}
	return slices.DeleteFunc(slices.Clone(earlier), func(h hearing) bool {
		return heard[place{h.Address, h.listener, h.Link}] || slices.Contains(answering[h.Address], h.listener)
	})
}

// hasSession reports whether a node was seen to have a session with a peer.
func (o observation) hasSession(node string, peer config.Peer) bool {
	return slices.ContainsFunc(o[node].Sessions, func(s observe.Session) bool {
		router := s.Router.Addr() == peer.Address.WithZone("") ||
			peer.Interface != "" && s.Router.Addr().IsLinkLocalUnicast()
		source := !peer.SourceAddress.IsValid() || s.Local.Addr() == peer.SourceAddress
		return router && source && s.Router.Port() == peer.Port
	})
}
