package verdict

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// Owner is a node that reports answering for an address on layer 2.
type Owner struct{ Node, Link string }

// Owner returns the running speaker that answers for an address of a Service, if there is one.
func (e *Evaluator) Owner(key view.Key, addr netip.Addr) (owner Owner, found bool) {
	provisional := slices.Contains(e.allocator.Assignment(key).Provisional, addr)
	// While an address moves, two nodes may have reported it. The later one has it.
	statuses := slices.SortedStableFunc(slices.Values(e.source.L2Statuses(key)), func(a, b view.L2Status) int {
		return a.Created.Compare(b.Created)
	})
	for _, status := range slices.Backward(statuses) {
		i := slices.Index(status.Addresses, addr)
		// A report that MetalLB left names no addresses, and cannot be about one that has only just been chosen.
		covers := i >= 0 || len(status.Addresses) == 0 && !provisional
		switch {
		case !covers || !e.cluster.Node(status.Node).HasRunningSpeaker():
		case i >= 0 && len(status.Interfaces) == len(status.Addresses):
			return Owner{status.Node, status.Interfaces[i]}, true
		default:
			return Owner{status.Node, strings.Join(status.Interfaces, ",")}, true
		}
	}
	return Owner{}, false
}

// Advertisers returns the running speakers that send an address of a Service over an established session, by name.
func (e *Evaluator) Advertisers(key view.Key, addr netip.Addr) []string {
	var names []string
	for name, peers := range e.sentTo(key) {
		sends := func(peer view.Peer) bool { return carries(peer, addr) && slices.Contains(peers, peer.Name) }
		if node := e.cluster.Node(name); node.HasRunningSpeaker() && slices.ContainsFunc(node.Speaker.Peers, sends) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// sentTo returns, by node, the peers that it reports advertising a Service to.
func (e *Evaluator) sentTo(key view.Key) map[string][]string {
	peers := map[string][]string{}
	for _, status := range e.source.BGPStatuses(key) {
		peers[status.Node] = append(peers[status.Node], status.Peers...)
	}
	return peers
}

func carries(peer view.Peer, addr netip.Addr) bool {
	return peer.Established && slices.Contains(peer.Families, view.FamilyOf(addr))
}

// Abandoned reports whether the reports of a node's speaker are to be deleted, because it has gone. A node without a
// Speaker may still be running MetalLB, whose reports are not ours to delete.
func (e *Evaluator) Abandoned(node string) bool {
	n := e.cluster.Node(node)
	return n == nil || n.Speaker != nil && n.Lease == view.LeaseGone
}
