package speaker

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func (s *speaker) handsOver() bool { return s.handOverOff == nil }

// hearForHandOver passes a frame to the tracker of hand-overs.
func (s *speaker) hearForHandOver(now time.Time, h layer2.Heard) {
	if !s.handsOver() {
		return
	}
	s.handOvers.Hear(now, h.Frame)
	// Where every node's kernel answers for an address, an answer names no owner.
	addr := h.Frame.Address
	if a := s.addresses[addr]; a != nil && a.elected && a.link == h.Link && !s.kernelAnswered[addr] {
		s.handOvers.HearAboutOwn(now, h.Link, h.Frame, s.machine.Unverified(addr))
	}
}

// handOver puts into the kernel what the election's actions mean for older connections. It must come before they are
// carried out: the first packet of such a connection to meet no rule has it reset.
func (s *speaker) handOver(actions election.Actions) {
	if !s.handsOver() {
		return
	}
	now := time.Now()
	for _, d := range actions.Displaced {
		// A node that cannot be heard is known to have had an address only by its report.
		if a := s.addresses[d.Address]; a != nil && a.link != "" {
			s.handOvers.Gain(now, d.Address, a.link, d.Record.Node, 0)
		}
	}
	for _, change := range actions.Changes {
		if change.Link == "" {
			s.handOvers.Lose(now, change.Address)
		} else {
			s.handOvers.Gain(now, change.Address, change.Link, change.From, change.Outage)
		}
	}
	due := s.handOvers.Tick(now)
	if due.Changed {
		s.table.HandOver(due.Routes, due.Neighbours)
	}
	for _, probe := range due.Probes {
		s.wire.Send(probe.Link, frame.Frame{Kind: frame.Echo, Address: probe.Address})
	}
}

// answerLikeAHost has an address answer ping and refuse closed ports while this node announces it. One that a node has
// on an interface is a host's already.
func (s *speaker) answerLikeAHost(addr netip.Addr, a *address) {
	carried := s.ownAddresses[addr] || s.cluster.Reserved()[addr].Node != ""
	if carried || (a.link == "" && len(a.peers) == 0) || len(a.holders) == 0 {
		s.table.RemoveAnnounced(addr)
		return
	}
	var ports []view.Port
	for _, h := range a.holders {
		ports = append(ports, h.Ports...)
	}
	s.table.SetAnnounced(addr, ports)
}

// handOversInProgress lists, by former owner, the addresses of this node whose older connections are passed on.
func (s *speaker) handOversInProgress() (all []v1alpha1.HandOver) {
	addrs, until := map[string][]netip.Addr{}, map[string]time.Time{}
	for move := range s.handOvers.InProgress() {
		if a := s.addresses[move.Address]; a != nil && a.link != "" && s.handsOver() {
			addrs[move.From] = append(addrs[move.From], move.Address)
			if move.Until.After(until[move.From]) {
				until[move.From] = move.Until
			}
		}
	}
	for _, from := range slices.Sorted(maps.Keys(addrs)) {
		all = append(all, v1alpha1.HandOver{
			From: from, Count: int32(len(addrs[from])), Addresses: lowest(addrs[from]),
			Until: metav1.NewTime(until[from]),
		})
	}
	return all
}

// nextWake is the earlier of the election's next deadline and the hand-overs'. It is zero if neither has one.
func (s *speaker) nextWake() time.Time {
	a, b := s.machine.Wake(), s.handOvers.Wake()
	if s.handsOver() && !b.IsZero() && (a.IsZero() || b.Before(a)) {
		return b
	}
	return a
}
