package health_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// step is the time between a test's attempts, and that of the model's clock.
const step = 25 * time.Millisecond

// cluster is a model of nodes with real Monitors, and of what becomes of a packet that enters one.
type cluster struct {
	*testing.T
	rng      *rand.Rand
	now      time.Time
	nodes    []*node
	services map[netip.Addr]*service
	loss     float64
	// attempts counts the SYNs of all tests.
	attempts int
}

type service struct {
	addr netip.Addr
	pods []*node
	// refuses is the application's doing. admitsOnlyClients is a policy's, which always admits a pod's own node.
	udp, local, refuses, hostNetwork, admitsOnlyClients bool
}

type node struct {
	*cluster
	name    string
	link    view.Link
	monitor *health.Monitor
	running []*running

	noKubeProxy, noRules, noForwarding, noOverlay, paused bool
	// dropsIP is a firewall that lets only ARP in.
	dropsIP bool
	// ipvs has the node refuse what it has no rule for, and ebpf translates only what comes from the wire.
	ipvs, ebpf bool
	// lacks are single Services without rules.
	lacks        []*service
	untranslated map[netip.Addr]time.Time
}

type running struct {
	health.Test
	best health.Reply
}

func newCluster(t *testing.T, seed uint64, nodes int) *cluster {
	c := &cluster{
		T: t, rng: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), services: map[netip.Addr]*service{},
	}
	for i := range nodes {
		n := &node{cluster: c, name: fmt.Sprint("node", i), untranslated: map[netip.Addr]time.Time{}}
		own := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 77, 0, byte(i + 1)}), 16)
		n.link = view.Link{Name: "eth0", MAC: view.MAC{2, 5: byte(i)}, Addresses: []netip.Prefix{own}}
		n.monitor, c.nodes = health.New(n.name, n), append(c.nodes, n)
	}
	return c
}

// add makes a Service, with a pod on every node unless it says otherwise.
func (c *cluster) add(s service) *service {
	s.addr = netip.AddrFrom4([4]byte{10, 77, byte(100 + len(c.services)>>8), byte(len(c.services))})
	if c.services[s.addr] = &s; s.pods == nil {
		s.pods = c.nodes
	}
	for _, n := range c.nodes {
		n.monitor.SetAddress(c.now, s.addr)
	}
	return &s
}

func names(nodes []*node) (all []string) {
	for _, n := range nodes {
		all = append(all, n.name)
	}
	return all
}

func (n *node) Target(addr netip.Addr) health.Target {
	s := n.services[addr]
	target := health.Target{Port: 80, Local: s.local, Nodes: names(n.nodes), PodNodes: names(s.pods)}
	if s.udp {
		target.Port = 0
	}
	if s.local {
		target.Nodes = target.PodNodes
	}
	return target
}

func (n *node) Neighbours() (all []health.Neighbour) {
	for i, other := range n.nodes {
		if other != n && !other.paused && !n.paused {
			assigned := n.nodes[(i+1)%len(n.nodes)] == n
			all = append(all, health.Neighbour{
				Node: other.name, Link: other.link, Via: n.link, Assigned: assigned,
				EchoesStopped: other.dropsIP || n.dropsIP,
			})
		}
	}
	return all
}

// enter says what comes of a packet that enters the node from the wire, or is its own.
func (n *node) enter(s *service, own bool) health.Reply {
	pod := s.pods[n.rng.IntN(len(s.pods))]
	if (s.local && !own) || n.ebpf {
		pod = n
	}
	switch lacksRule := n.noRules || slices.Contains(n.lacks, s); {
	case n.paused || (n.ebpf && own) || (!own && n.lost()) || (pod != n && n.lost()):
	case (n.dropsIP && !own) || (pod != n && (n.dropsIP || pod.dropsIP)):
	case lacksRule && n.ipvs:
		return health.RefusedByNode
	case !own && n.noForwarding:
	case lacksRule && !own:
		n.untranslated[s.addr] = n.now
	case lacksRule:
		return health.Untranslated
	case pod != n && (n.noOverlay || pod.noOverlay || pod.noForwarding || pod.paused):
	case s.admitsOnlyClients && (!own || pod != n):
	case s.refuses && (own || (s.hostNetwork && pod == n)):
		return health.RefusedByNode
	case s.refuses:
		return health.RefusedByPod
	default:
		return health.Accepted
	}
	return health.Silence
}

// lost decides whether a packet or its reply is lost between two nodes.
func (c *cluster) lost() bool {
	there, back := c.rng.Float64(), c.rng.Float64()
	return there < c.loss || back < c.loss
}

func (c *cluster) run(d time.Duration) {
	for end := c.now.Add(d); c.now.Before(end); {
		c.now = c.now.Add(step)
		for i, n := range c.nodes {
			// The nodes' timers are out of step.
			phase := c.now.Add(time.Duration(i) * 7 * step).UnixNano()
			if phase%int64(2*time.Second) == 0 {
				n.look()
			}
			if phase%int64(500*time.Millisecond) == 0 {
				n.monitor.SetNodes(c.views())
				n.monitor.Tick(c.now)
			}
			n.attempt()
		}
	}
}

func (n *node) look() {
	host := health.Host{KubeProxyHealthy: !n.noKubeProxy, Untranslated: n.untranslated}
	if n.noForwarding {
		host.NotForwarding = []view.Family{view.IPv4, view.IPv6}
	}
	n.monitor.SetHost(n.now, host)
	n.untranslated = map[netip.Addr]time.Time{}
}

func (n *node) attempt() {
	for _, test := range n.monitor.Tests() {
		n.running = append(n.running, &running{Test: test})
	}
	n.running = slices.DeleteFunc(n.running, func(r *running) bool {
		through := n
		if r.Through != nil {
			through = n.nodes[r.Through.MAC[5]]
		}
		n.attempts++
		r.best, r.Attempts = max(r.best, through.enter(n.services[r.To.Addr()], through == n)), r.Attempts-1
		over := r.Attempts == 0 || r.best >= health.RefusedByPod
		if over {
			n.monitor.SetResult(n.now, health.Result{ID: r.ID, Reply: r.best})
		}
		return over
	})
}

func (c *cluster) views() (all []*view.Node) {
	for _, n := range c.nodes {
		all = append(all, &view.Node{Name: n.name, Lease: view.LeaseHeld, Speaker: &view.Speaker{
			Links: []view.Link{n.link}, KubeProxyHealthy: n.monitor.KubeProxyHealthy(), Faults: n.monitor.Faults(),
		}})
	}
	return all
}

func (c *cluster) faults() (all []view.Fault) {
	for _, n := range c.nodes {
		all = append(all, n.monitor.Faults()...)
	}
	return all
}

// within runs until something is so, and fails if that takes longer than detectionLimit.
func (c *cluster) within(what string, holds func() bool) {
	c.Helper()
	for end := c.now.Add(detectionLimit); !holds(); c.run(100 * time.Millisecond) {
		if c.now.After(end) {
			c.Fatalf("%s took longer than %v. The faults are %+v", what, detectionLimit, c.faults())
		}
	}
}

// throughout runs for a time, and fails if something is not so all along.
func (c *cluster) throughout(d time.Duration, what string, holds func() bool) {
	c.Helper()
	for end := c.now.Add(d); c.now.Before(end); c.run(100 * time.Millisecond) {
		if !holds() {
			c.Fatalf("wanted %s, but with %v to go the faults are %+v", what, end.Sub(c.now), c.faults())
		}
	}
}

func (c *cluster) sound() bool { return len(c.faults()) == 0 }
