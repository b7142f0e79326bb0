package announce

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
)

// HandOver is the addresses of this node whose older connections are passed on to one former owner.
type HandOver struct {
	From      string
	Addresses []netip.Addr
	Until     time.Time
}

func (a *Announcer) handsOver() bool { return a.handOverOff == nil }

// hearForHandOver passes a frame to the tracker of hand-overs.
func (a *Announcer) hearForHandOver(now time.Time, h layer2.Heard) {
	if !a.handsOver() {
		return
	}
	a.handOvers.Hear(now, h.Frame)
	// Where every node's kernel answers for an address, an answer names no owner.
	addr := h.Frame.Address
	if a.elected(addr) && a.Link(addr) == h.Link && !a.kernelAnswered[addr] {
		a.handOvers.HearAboutOwn(now, h.Link, h.Frame, a.machine.Unverified(addr))
	}
}

// handOver puts into the kernel what the election's actions mean for older connections. It must come before they are
// carried out: the first packet of such a connection to meet no rule has it reset.
func (a *Announcer) handOver(actions election.Actions) {
	if !a.handsOver() {
		return
	}
	now := time.Now()
	for _, d := range actions.Displaced {
		// A node that cannot be heard is known to have had an address only by its report.
		if link := a.Link(d.Address); link != "" {
			a.handOvers.Gain(now, d.Address, link, d.Record.Node, 0)
		}
	}
	for _, change := range actions.Changes {
		if change.Link == "" {
			a.handOvers.Lose(now, change.Address)
		} else {
			a.handOvers.Gain(now, change.Address, change.Link, change.From, change.Outage)
		}
	}
	due := a.handOvers.Tick(now)
	if due.Changed {
		a.devices.Table.HandOver(due.Routes, due.Neighbours)
	}
	for _, probe := range due.Probes {
		a.devices.Wire.Send(probe.Link, frame.Frame{Kind: frame.Echo, Address: probe.Address})
	}
}

// answerLikeAHost has an address answer ping and refuse closed ports while this node announces it. One that a node has
// on an interface is a host's already.
func (a *Announcer) answerLikeAHost(addr netip.Addr, known *address) {
	announced := known.link != "" || len(known.plan.Routes) > 0
	if announced && !known.plan.OnInterface && !a.ownAddresses[addr] {
		a.devices.Table.SetAnnounced(addr, known.plan.Ports)
	} else {
		a.devices.Table.RemoveAnnounced(addr)
	}
}

// handOversInProgress lists the hand-overs in the order of their former owners' names.
func (a *Announcer) handOversInProgress() (all []HandOver) {
	byOwner := map[string]HandOver{}
	for move := range a.handOvers.InProgress() {
		if a.Link(move.Address) != "" && a.handsOver() {
			h := byOwner[move.From]
			h.From, h.Addresses = move.From, append(h.Addresses, move.Address)
			if move.Until.After(h.Until) {
				h.Until = move.Until
			}
			byOwner[move.From] = h
		}
	}
	for _, from := range slices.Sorted(maps.Keys(byOwner)) {
		all = append(all, byOwner[from])
	}
	return all
}

// nextWake is the earlier of the election's next deadline and the hand-overs'. It is zero if neither has one.
func (a *Announcer) nextWake() time.Time {
	x, y := a.machine.Wake(), a.handOvers.Wake()
	if a.handsOver() && !y.IsZero() && (x.IsZero() || y.Before(x)) {
		return y
	}
	return x
}
