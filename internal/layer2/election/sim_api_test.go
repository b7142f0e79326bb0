package election_test

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	noCandidate = math.MaxInt
	// apiStep is how often speakers read from and write to the API server.
	apiStep       = 50 * time.Millisecond
	stoppingLease = 60 * time.Second
)

// simAPI is the API server, with a controller that deletes the records of nodes whose Leases have run out.
type simAPI struct {
	sim  *sim
	down bool
	// onLAN makes a node that is off the LAN lose the API server too, as it does with one network card.
	onLAN bool

	nodes     []*view.Node
	deadlines []time.Time
	plans     map[netip.Addr]*election.Plan
	// history holds every state that there has been, since speakers may lag.
	history      []*snapshot
	nodesChanged bool
	ids          int
	// writes counts the changes to records.
	writes int
}

// snapshot is one state of the API. What has not changed since the last is shared with it.
type snapshot struct {
	at    time.Time
	nodes []*view.Node
	plans map[netip.Addr]*election.Plan
}

func (a *simAPI) start(s *sim) {
	a.sim, a.onLAN, a.plans = s, true, map[netip.Addr]*election.Plan{}
	a.deadlines = make([]time.Time, len(s.nodes))
	for _, n := range s.nodes {
		a.nodes = append(a.nodes, &view.Node{Name: n.name, Addresses: []netip.Addr{n.ip}})
	}
	a.history = []*snapshot{{nodes: slices.Clone(a.nodes)}}
	s.after(apiStep, a.step)
}

func (s *sim) addAddress(strangers election.StrangerPolicy) netip.Addr {
	i := len(s.vips)
	vip := netip.AddrFrom4([4]byte{10, 77, byte(100 + i>>8), byte(i)})
	if i%2 == 1 && !s.ipv4Only {
		vip = netip.AddrFrom16([16]byte{0: 0xfd, 1: 0x77, 14: byte(i >> 8), 15: byte(i)})
	}
	s.vips = append(s.vips, vip)
	s.api.plans[vip] = &election.Plan{HashKey: vip, Strangers: strangers}
	s.api.setTiers(vip, func(*simNode) int { return 0 })
	return vip
}

func (a *simAPI) editPlan(vip netip.Addr, edit func(*election.Plan)) {
	plan := *a.plans[vip]
	plan.Records = slices.Clone(plan.Records)
	edit(&plan)
	a.plans[vip] = &plan
}

// withdraw has the speakers forget an address, as when its Service is deleted, and returns how to bring it back.
func (a *simAPI) withdraw(vip netip.Addr) (restore func()) {
	was := *a.plans[vip]
	a.editPlan(vip, func(plan *election.Plan) { plan.HashKey, plan.Candidates = netip.Addr{}, nil })
	return func() {
		a.editPlan(vip, func(plan *election.Plan) { plan.HashKey, plan.Candidates = was.HashKey, was.Candidates })
	}
}

func (a *simAPI) setTiers(vip netip.Addr, tier func(*simNode) int) {
	a.editPlan(vip, func(plan *election.Plan) {
		plan.Candidates = nil
		for _, n := range a.sim.nodes {
			if t := tier(n); t != noCandidate {
				plan.Candidates = append(plan.Candidates, placement.Candidate{Node: n.name, Link: simLink, Tier: t})
			}
		}
	})
}

func (a *simAPI) tier(vip netip.Addr, n *simNode) int {
	for _, c := range a.plans[vip].Candidates {
		if c.Node == n.name {
			return c.Tier
		}
	}
	return noCandidate
}

// bestTier is the best among the nodes whose speakers run.
func (a *simAPI) bestTier(vip netip.Addr) int {
	best := noCandidate
	for _, n := range a.sim.nodes {
		if n.machine != nil {
			best = min(best, a.tier(vip, n))
		}
	}
	return best
}

func (a *simAPI) reaches(n *simNode) bool {
	return !a.down && !n.cutFromAPI && !n.dropsIP && !n.off &&
		(!a.onLAN || (n.plugged() && !n.cannotSend && !n.cannotReceive && n.side == 0))
}

func (a *simAPI) editNode(i int, edit func(*view.Node)) {
	node := *a.nodes[i]
	edit(&node)
	a.nodes[i], a.nodesChanged = &node, true
}

func (a *simAPI) markStopping(n *simNode, upgrade bool) {
	if i := slices.Index(a.sim.nodes, n); a.reaches(n) && n.machine != nil && !n.stalled {
		a.editNode(i, func(v *view.Node) { v.Lease, v.Upgrading = view.LeaseStopping, upgrade })
		a.deadlines[i] = a.sim.now.Add(stoppingLease)
	}
}

func (a *simAPI) step() {
	s := a.sim
	s.after(apiStep, a.step)
	for i, n := range s.nodes {
		switch {
		case a.down:
			// Expiry clocks start again when the API server is back.
			if renewed := s.now.Add(s.options.LeaseDuration); renewed.After(a.deadlines[i]) {
				a.deadlines[i] = renewed
			}
		case n.owned != nil && !n.stalled && a.reaches(n):
			a.write(i, n)
		case s.now.After(a.deadlines[i]) && a.nodes[i].Lease != view.LeaseGone:
			s.trace("%v lapses", n)
			a.editNode(i, func(v *view.Node) { v.Lease, v.Upgrading = view.LeaseGone, false })
			for _, vip := range s.vips {
				a.setRecord(vip, n, false)
			}
		}
	}
	last := a.history[len(a.history)-1]
	if !a.down && (a.nodesChanged || !maps.Equal(a.plans, last.plans)) {
		next := &snapshot{at: s.now, nodes: last.nodes, plans: maps.Clone(a.plans)}
		if a.nodesChanged {
			next.nodes, a.nodesChanged = slices.Clone(a.nodes), false
		}
		a.history = append(a.history, next)
	}
	for _, n := range s.nodes {
		if n.owned != nil && !n.stalled {
			a.show(n)
		}
	}
}

// write makes a speaker's writes: its Lease, its Speaker, and its records.
func (a *simAPI) write(i int, n *simNode) {
	a.deadlines[i] = a.sim.now.Add(a.sim.options.LeaseDuration)
	if v := a.nodes[i]; v.Lease != view.LeaseHeld || v.Speaker.Links[0].NoCarrier != n.unplugged ||
		v.Speaker.Links[0].Addresses[0].Addr() != n.ip {
		a.editNode(
			i,
			func(v *view.Node) { v.Lease, v.Upgrading, v.Speaker = view.LeaseHeld, false, n.speaker() },
		)
	}
	for _, d := range n.displaced {
		if slices.Contains(a.plans[d.Address].Records, d.Record) {
			a.writes++
			a.editPlan(d.Address, func(plan *election.Plan) {
				plan.Records = slices.DeleteFunc(plan.Records, func(r election.Record) bool { return r == d.Record })
			})
		}
	}
	n.displaced = nil
	if n.machine == nil || !n.machine.Settled() {
		return
	}
	// A speaker writes what its own view lacks, and twice a second at that.
	repairs := a.sim.now.Sub(epoch)%(500*time.Millisecond) == 0
	for _, vip := range a.sim.vips {
		fresh := slices.ContainsFunc(a.sim.moves[max(0, len(a.sim.moves)-8):], func(m move) bool {
			return m.node == n && m.Address == vip && a.sim.now.Sub(m.at) <= apiStep
		})
		if seen := n.seen.plans[vip]; seen != nil && (repairs || fresh) && !n.machine.Unverified(vip) &&
			hasRecord(seen, n) != n.owned[vip] {
			a.setRecord(vip, n, n.owned[vip])
		}
	}
}

func hasRecord(plan *election.Plan, n *simNode) bool {
	return slices.ContainsFunc(plan.Records, func(r election.Record) bool { return r.Node == n.name })
}

func (a *simAPI) setRecord(vip netip.Addr, n *simNode, owned bool) {
	if hasRecord(a.plans[vip], n) == owned {
		return
	}
	a.writes++
	a.editPlan(vip, func(plan *election.Plan) {
		plan.Records = slices.DeleteFunc(plan.Records, func(r election.Record) bool { return r.Node == n.name })
		if owned {
			a.ids++
			plan.Records = append(plan.Records, election.Record{Node: n.name, ID: strconv.Itoa(a.ids)})
		}
	})
}

// show brings a speaker's view as far forward as its lag allows.
func (a *simAPI) show(n *simNode) {
	s := a.sim
	if n.machine != nil {
		// Behind a firewall a speaker takes about as long to notice the loss as its Lease takes to run out.
		unaware := n.dropsIP && a.nodes[slices.Index(s.nodes, n)].Lease == view.LeaseHeld
		n.machine.SetAPI(s.now, a.reaches(n) || unaware)
	}
	i := len(a.history) - 1
	for i > 0 && a.history[i].at.After(s.now.Add(-n.lag)) {
		i--
	}
	was, now := n.seen, a.history[i]
	if !a.reaches(n) || (was != nil && !now.at.After(was.at)) {
		return
	}
	if n.machine == nil {
		if now.nodes[slices.Index(s.nodes, n)].Speaker == nil {
			return
		}
		options := s.options
		options.Node = n.name
		n.machine, was = election.New(options, s.now), &snapshot{}
		n.machine.WatchAll(s.now, true)
		n.startHealth()
	}
	n.seen = now
	if !slices.Equal(was.nodes, now.nodes) {
		n.setNodes()
	}
	for _, vip := range s.vips {
		switch plan := now.plans[vip]; {
		case plan == was.plans[vip]:
		case plan.HashKey.IsValid():
			n.machine.SetAddress(s.now, vip, *plan)
			n.health.SetAddress(s.now, vip)
		default:
			n.machine.RemoveAddress(s.now, vip)
			n.health.RemoveAddress(vip)
		}
	}
	n.tick()
}

// nodesFor is the nodes as one of them sees them: it knows its own link better than the API does.
func (snap *snapshot) nodesFor(n *simNode) []*view.Node {
	nodes := slices.Clone(snap.nodes)
	nodes[slices.Index(n.sim.nodes, n)] = &view.Node{
		Name:    n.name,
		Lease:   view.LeaseHeld,
		Speaker: n.speaker(),
	}
	return nodes
}
