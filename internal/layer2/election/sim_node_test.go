package election_test

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// simNode is a kernel, and the speaker that it may run.
type simNode struct {
	sim  *sim
	name string
	mac  view.MAC
	ip   netip.Addr

	off, unplugged, blocked              bool
	cannotSend, cannotReceive, dropsICMP bool
	side                                 int
	// dropsIP is a firewall, which ARP and NDP pass. missesBroadcasts is a filter on its switch port.
	dropsIP, missesBroadcasts bool
	// noRules keeps it from forwarding.
	noRules    bool
	noHandOver bool
	// lag is how far behind its view of the API is; cutFromAPI freezes the view.
	lag        time.Duration
	cutFromAPI bool
	// speakerless keeps it from ever having a Speaker.
	speakerless bool
	// metalLB holds the addresses for which MetalLB answers on it. Its own speaker cannot hear that.
	metalLB map[netip.Addr]bool

	machine *election.Machine
	health  *health.Monitor
	stalled bool
	// inbox waits for a stall to end, and echoes for the speaker to wake.
	inbox, echoes []frame.Frame
	wake          time.Time
	table         map[netip.Addr]view.MAC
	owned         map[netip.Addr]bool
	// seen is its view of the API, and displaced are the deletions that it has yet to make.
	seen      *snapshot
	displaced []election.Displacement

	// sent counts its speaker's frames.
	sent int
	// originated has the times of its speaker's last ARP and NDP frames, and port those of its answers too.
	originated, port lastSecond
	// heard counts the frames that have woken its speaker, which echoes do not.
	heard int
	// mostChanges is the most addresses that one Tick has gained or lost.
	mostChanges int
}

// lastSecond counts frames in a sliding second, and keeps the most that it has seen.
type lastSecond struct {
	times []time.Time
	peak  int
}

func (w *lastSecond) add(now time.Time) {
	for w.times = append(w.times, now); now.Sub(w.times[0]) > time.Second; {
		w.times = w.times[1:]
	}
	w.peak = max(w.peak, len(w.times))
}

// socketBuffer is the number of frames that wait for a stalled speaker.
const socketBuffer = 256

func (n *simNode) String() string { return n.name }

func (n *simNode) plugged() bool { return !n.off && !n.unplugged && !n.blocked }

func (n *simNode) link() view.Link {
	ipv6 := netip.AddrFrom16([16]byte{0: 0xfd, 1: 0x77, 13: 1, 15: n.ip.As4()[3]})
	return view.Link{
		Name: simLink, MAC: n.mac, NoCarrier: n.unplugged,
		Addresses: []netip.Prefix{netip.PrefixFrom(n.ip, 16), netip.PrefixFrom(ipv6, 64)},
		Gateways:  []netip.Addr{gatewayIP},
	}
}

// startSpeaker starts a process, which can do nothing until it has heard from the API server.
func (n *simNode) startSpeaker() {
	if n.table == nil && !n.off && !n.speakerless {
		n.sim.trace("%v starts its speaker", n)
		n.table, n.owned = map[netip.Addr]view.MAC{}, map[netip.Addr]bool{}
	}
}

func (n *simNode) killSpeaker() {
	n.machine, n.table, n.owned, n.seen, n.inbox, n.displaced, n.stalled = nil, nil, nil, nil, nil, nil, false
	n.originated.times, n.echoes = nil, nil
}

func (n *simNode) stopSpeaker() { n.terminate(false) }

// terminate is SIGTERM: the speaker marks its Lease, and answers for half a second more.
func (n *simNode) terminate(upgrade bool) {
	n.sim.api.markStopping(n, upgrade)
	n.machine = nil
	table := n.table
	n.killSpeaker()
	n.table = table
	n.sim.after(500*time.Millisecond, func() {
		if n.owned == nil {
			n.table = nil
		}
	})
}

func (n *simNode) powerOff() {
	n.off = true
	n.killSpeaker()
}

func (n *simNode) powerOn() {
	n.off = false
	n.sim.after(time.Second+n.sim.upTo(3*time.Second), n.startSpeaker)
}

func (n *simNode) setUnplugged(unplugged bool) {
	n.unplugged = unplugged
	n.showNodes()
}

func (n *simNode) thaw() {
	n.stalled = false
	inbox := n.inbox
	n.inbox = nil
	for _, f := range inbox {
		n.receive(f)
	}
	n.showNodes()
}

func (n *simNode) setNodes() {
	nodes := n.seen.nodesFor(n)
	n.machine.SetNodes(n.sim.now, nodes, view.IndexMACs(nodes))
	n.health.SetNodes(nodes)
}

func (n *simNode) speaker() *view.Speaker {
	return &view.Speaker{Links: []view.Link{n.link()}, HandOver: !n.noHandOver}
}

func (n *simNode) showNodes() {
	if n.machine != nil && !n.stalled {
		n.setNodes()
		n.tick()
	}
}

func (n *simNode) receive(f frame.Frame) {
	if f.Kind == frame.Question && n.metalLB[f.Address] {
		n.sim.transmit(n, f.Reply(n.mac, n.mac))
	}
	if f.Kind == frame.Question && f.Address == n.ip {
		n.sim.transmit(n, f.Reply(n.mac, n.mac))
		n.hear(f)
		return
	}
	if mac := n.table[f.Address]; f.Kind == frame.Question && mac != (view.MAC{}) && !n.stalled {
		n.sim.transmit(n, f.Reply(n.mac, mac))
	}
	n.hear(f)
}

func (n *simNode) hear(f frame.Frame) {
	switch {
	case n.machine == nil:
	case !n.stalled:
		n.heard++
		n.machine.Hear(n.sim.now, simLink, f)
		n.tick()
	case len(n.inbox) < socketBuffer:
		n.inbox = append(n.inbox, f)
	}
}

func (n *simNode) hearEcho(f frame.Frame) {
	if n.machine != nil && len(n.echoes) < socketBuffer {
		n.echoes = append(n.echoes, f)
	}
}

// tick runs the Machine until it has nothing left to do at this instant.
func (n *simNode) tick() {
	s := n.sim
	for _, f := range n.echoes {
		n.machine.Hear(s.now, simLink, f)
	}
	n.echoes = n.echoes[:0]
	for ticks := 0; ticks == 0 || n.machine.Wake().Equal(s.now); ticks++ {
		if ticks > 1000 {
			s.failf("%v wants to wake at once for good, and would spin", n)
		}
		n.act(n.machine.Tick(s.now))
	}
	if wake := n.machine.Wake(); !wake.IsZero() && !wake.Equal(n.wake) {
		n.wake = wake
		s.after(wake.Sub(s.now), func() {
			if n.machine != nil && !n.stalled && n.wake.Equal(wake) {
				n.tick()
			}
		})
	}
}

func (n *simNode) act(actions election.Actions) {
	s := n.sim
	for _, e := range actions.Entries {
		n.table[e.Address] = e.MAC
	}
	for _, t := range actions.Send {
		if n.sent++; t.Frame.Kind != frame.Echo {
			n.originated.add(s.now)
		}
		s.transmit(n, t.Frame)
	}
	for _, c := range actions.Changes {
		s.trace("%v: %s on %q: %s", n, c.Address, c.Link, c.Why.Detail)
		n.owned[c.Address] = c.Link != ""
		if c.Why.Reason != election.Resumed {
			s.moves = append(s.moves, move{s.now, n, c})
		}
	}
	for _, t := range actions.Transitions {
		s.trace("%v: %s: %s -> %s", n, t.Address, t.From, t.To)
		s.transitions[[2]election.State{t.From, t.To}] = true
	}
	n.displaced = append(n.displaced, actions.Displaced...)
	n.mostChanges = max(n.mostChanges, len(actions.Changes))
}

func (n *simNode) warns(r reason.Reason) bool {
	return slices.ContainsFunc(n.machine.Warnings(), func(w reason.Why) bool { return w.Reason == r })
}
