package election_test

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const simLink = "eth0"

var (
	epoch      = time.Unix(1e9, 0)
	gatewayIP  = netip.MustParseAddr("10.77.0.1")
	gatewayMAC = view.MAC{2, 0xee, 0, 0, 0, 1}
	tracing    = os.Getenv("SIM_TRACE") != ""
)

// sim is a LAN with a gateway and a client, nodes that run real Machines, and an API server, on a clock of its own.
type sim struct {
	t       testing.TB
	seed    uint64
	rng     *rand.Rand
	options election.Options
	now     time.Time
	events  eventHeap
	serial  int

	nodes []*simNode
	byMAC map[view.MAC]*simNode
	byIP  map[netip.Addr]*simNode
	vips  []netip.Addr
	api   simAPI

	noGateway, ipv4Only bool
	loss                float64
	// portsIsolated keeps nodes from hearing each other, but not from hearing the gateway and the client.
	portsIsolated bool
	// apart are two nodes that cannot hear each other.
	apart [2]*simNode
	// arpCache, if not nil, is the switch's. It learns from all ARP and NDP, answers the questions that it can in their
	// receivers' place, and keeps announcements from the nodes if hidesAnnouncements is set.
	arpCache           map[netip.Addr]view.MAC
	hidesAnnouncements bool
	// antiSpoofing drops ARP from 0.0.0.0. noIPBetweenNodes drops all but ARP and NDP between the nodes.
	antiSpoofing, noIPBetweenNodes bool
	// application is how the Services' pods reply. udpOnly leaves them no port to test.
	udpOnly     bool
	application health.Reply
	// strangers are hosts outside the cluster, by the address that they answer for.
	strangers map[netip.Addr]view.MAC
	// cache is the client's, which follows announcements. The client and the gateway are on side 0.
	cache map[netip.Addr]view.MAC
	// frames counts what nodes have sent, and the replies to their echoes. echoes counts the requests alone.
	frames, echoes int
	// moves are all gains and losses, but for a speaker's taking back its own.
	moves []move
	// transitions are the changes of state that any address has made.
	transitions map[[2]election.State]bool
}

type move struct {
	at   time.Time
	node *simNode
	election.Change
}

type event struct {
	at     time.Time
	serial int
	do     func()
}

type eventHeap []event

func (h eventHeap) Len() int      { return len(h) }
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *eventHeap) Push(x any)   { *h = append(*h, x.(event)) }

func (h eventHeap) Less(i, j int) bool {
	return h[i].at.Before(h[j].at) || (h[i].at.Equal(h[j].at) && h[i].serial < h[j].serial)
}

func (h *eventHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// newSim makes a cluster whose speakers have yet to start, with every node a candidate for every address.
func newSim(t testing.TB, seed uint64, nodes, addresses int) *sim {
	s := &sim{
		t: t, seed: seed, rng: rand.New(rand.NewPCG(seed, 0)), options: election.DefaultOptions(), now: epoch,
		byMAC: map[view.MAC]*simNode{}, byIP: map[netip.Addr]*simNode{},
		strangers: map[netip.Addr]view.MAC{}, cache: map[netip.Addr]view.MAC{},
		application: health.Accepted, transitions: map[[2]election.State]bool{},
	}
	for i := range nodes {
		n := &simNode{
			sim:  s,
			name: fmt.Sprintf("node-%d", i),
			mac:  view.MAC{2, 0, 0, 0, 1, byte(i)},
			ip:   netip.AddrFrom4([4]byte{10, 77, 1, byte(i)}),
		}
		s.nodes, s.byMAC[n.mac], s.byIP[n.ip] = append(s.nodes, n), n, n
	}
	s.api.start(s)
	for range addresses {
		s.addAddress(election.WarnOfStrangers)
	}
	return s
}

// settled is newSim, run until every address has its owner and its announcements have died down.
func settled(t testing.TB, seed uint64, nodes, addresses int) *sim {
	return newSim(t, seed, nodes, addresses).boot()
}

func (s *sim) boot() *sim {
	for _, n := range s.nodes {
		s.after(s.upTo(500*time.Millisecond), n.startSpeaker)
	}
	s.run(20*time.Second + s.upTo(time.Second))
	s.mustAgree()
	s.moves = nil
	return s
}

func (s *sim) failf(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("seed %d, %d nodes, at %v: %s", s.seed, len(s.nodes), s.now.Sub(epoch), fmt.Sprintf(format, args...))
}

func (s *sim) trace(format string, args ...any) {
	if tracing {
		s.t.Logf("%10v %s", s.now.Sub(epoch).Truncate(time.Millisecond), fmt.Sprintf(format, args...))
	}
}

func (s *sim) upTo(d time.Duration) time.Duration { return time.Duration(s.rng.Int64N(int64(d))) }

func (s *sim) after(d time.Duration, do func()) {
	s.serial++
	heap.Push(&s.events, event{s.now.Add(d), s.serial, do})
}

func (s *sim) run(d time.Duration) {
	end := s.now.Add(d)
	for len(s.events) > 0 && !s.events[0].at.After(end) {
		e := heap.Pop(&s.events).(event)
		s.now = e.at
		e.do()
	}
	s.now = end
}

const latency = 200 * time.Microsecond

func (s *sim) lost() bool { return s.loss > 0 && s.rng.Float64() < s.loss }

// carries decides whether one frame gets through. A nil node is the gateway, the client or a stranger.
func (s *sim) carries(from, to *simNode) bool {
	side := func(n *simNode) int {
		if n == nil {
			return 0
		}
		return n.side
	}
	sends := from == nil || (from.plugged() && !from.cannotSend)
	receives := to == nil || (to.plugged() && !to.cannotReceive)
	parted := from != nil && to != nil &&
		(s.portsIsolated || s.apart == [2]*simNode{from, to} || s.apart == [2]*simNode{to, from})
	return sends && receives && side(from) == side(to) && !parted && !s.lost()
}

// transmit puts a node's frame on the LAN.
func (s *sim) transmit(from *simNode, f frame.Frame) {
	if s.frames++; f.Kind == frame.Echo {
		s.echoes++
		s.echo(from, f)
		return
	}
	if f.Address.Is4() {
		from.port.add(s.now)
	}
	if s.switchTakes(from, f) {
		return
	}
	s.hostsReceive(from, f)
	receivers := s.nodes
	if f.Dst != (view.MAC{}) && !s.sharedMAC(f.Dst) {
		receivers = nil
		if to := s.byMAC[f.Dst]; to != nil {
			receivers = []*simNode{to}
		}
	}
	s.after(latency, func() {
		for _, to := range receivers {
			if to != from && (f.Dst == view.MAC{} && !to.missesBroadcasts || f.Dst == to.mac) && s.carries(from, to) {
				to.receive(f)
			}
		}
	})
}

// echo carries a request to its host, and the reply back.
func (s *sim) echo(from *simNode, f frame.Frame) {
	to := s.byIP[f.Address]
	_, isStranger := s.strangers[f.Address]
	exists := to != nil || isStranger || (f.Address == gatewayIP && !s.noGateway)
	if !exists || to != nil && (to.dropsICMP || !s.passesIP(to)) || !s.carries(from, to) {
		return
	}
	s.frames++
	if to != nil {
		request := f
		request.Address = from.ip
		s.after(latency, func() { to.hearEcho(request) })
	}
	if !from.dropsIP && s.carries(to, from) {
		s.after(2*latency, func() { from.hearEcho(frame.Frame{Kind: frame.EchoReply, Address: f.Address}) })
	}
}

func (s *sim) passesIP(to *simNode) bool { return !to.dropsIP && !s.noIPBetweenNodes }

// switchTakes reports whether a frame ends at the switch, which may then answer it.
func (s *sim) switchTakes(from *simNode, f frame.Frame) bool {
	if s.antiSpoofing && f.Kind == frame.Question && f.Address.Is4() && !f.Asker.IsValid() {
		return true
	}
	if s.arpCache == nil || !from.plugged() {
		return false
	}
	if f.Kind != frame.Question {
		s.arpCache[f.Address] = f.MAC
		if f.Kind == frame.Announcement && s.hidesAnnouncements {
			s.hostsReceive(from, f)
			return true
		}
		return false
	}
	mac, cached := s.arpCache[f.Address]
	if cached {
		s.after(latency, func() { from.receive(f.Reply(mac, mac)) })
	}
	return cached
}

func (s *sim) sharedMAC(mac view.MAC) bool { return s.byMAC[mac] == nil && mac[4] == 1 }

func (s *sim) hostsReceive(from *simNode, f frame.Frame) {
	if f.Kind == frame.Announcement && s.carries(from, nil) {
		s.cache[f.Address] = f.MAC
	}
	mac, answers := s.strangers[f.Address]
	if f.Address == gatewayIP && !s.noGateway {
		mac, answers = gatewayMAC, true
	}
	if f.Kind == frame.Question && answers && (f.Dst == view.MAC{} || f.Dst == mac) && s.carries(from, nil) &&
		s.carries(nil, from) {
		s.after(2*latency, func() { from.receive(f.Reply(mac, mac)) })
	}
}

// owners are the nodes whose running speakers believe that they own an address.
func (s *sim) owners(vip netip.Addr) []*simNode {
	var owners []*simNode
	for _, n := range s.nodes {
		if n.owned[vip] {
			owners = append(owners, n)
		}
	}
	return owners
}

func (s *sim) owner(vip netip.Addr) *simNode {
	s.t.Helper()
	owners := s.owners(vip)
	if len(owners) != 1 {
		s.failf("%s has the owners %v", vip, owners)
	}
	return owners[0]
}

// answers are the MACs that the client would be told for an address.
func (s *sim) answers(vip netip.Addr) map[view.MAC]bool {
	macs := map[view.MAC]bool{}
	for _, n := range s.nodes {
		if mac := n.table[vip]; mac != (view.MAC{}) && !n.stalled && n.plugged() && n.side == 0 {
			macs[mac] = true
		}
	}
	return macs
}

// disagreement says how the cluster differs from one owner an address, in the best tier, to which all point.
func (s *sim) disagreement() error {
	for _, vip := range s.vips {
		owners, best := s.owners(vip), s.api.bestTier(vip)
		if best == noCandidate && len(owners) == 0 {
			continue
		}
		if len(owners) != 1 {
			return fmt.Errorf("%s has the owners %v", vip, owners)
		}
		owner := owners[0]
		if tier := s.api.tier(vip, owner); tier != best {
			return fmt.Errorf("%s is on %v in tier %d, but the best is %d", vip, owner, tier, best)
		}
		if macs := s.answers(vip); len(macs) != 1 || s.cache[vip] != owner.mac {
			return fmt.Errorf("%s is on %v, but the answers are %v and the client has %v",
				vip, owner, macs, s.cache[vip])
		}
	}
	return nil
}

func (s *sim) mustAgree() {
	s.t.Helper()
	if err := s.disagreement(); err != nil {
		s.failf("%v", err)
	}
}

func (s *sim) mustNotHaveMoved() {
	s.t.Helper()
	if len(s.moves) > 0 {
		m := s.moves[0]
		s.failf("at %v, %v: %s on %q: %s", m.at.Sub(epoch), m.node, m.Address, m.Link, m.Why.Detail)
	}
}

// within runs until something is so, and fails if that takes longer than the limit.
func (s *sim) within(limit time.Duration, what string, holds func() bool) {
	s.t.Helper()
	for end := s.now.Add(limit); !holds(); s.run(5 * time.Millisecond) {
		if s.now.After(end) {
			s.failf("%s took longer than %v (%v)", what, limit, s.disagreement())
		}
	}
}

// longestSilence runs for a time, and returns the longest that an address was not answered for with a MAC alone.
func (s *sim) longestSilence(d time.Duration, vip netip.Addr, mac view.MAC) time.Duration {
	var longest time.Duration
	for end, answered := s.now.Add(d), s.now; s.now.Before(end); s.run(5 * time.Millisecond) {
		if macs := s.answers(vip); len(macs) == 1 && macs[mac] {
			answered = s.now
		}
		longest = max(longest, s.now.Sub(answered))
	}
	return longest
}
