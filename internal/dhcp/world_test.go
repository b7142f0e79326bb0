package dhcp

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/subnet"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const step = 500 * time.Millisecond

// world is a controller, the speakers of nodes a and b, and a DHCP server, on a clock of its own.
type world struct {
	// starts counts the agents that were started, and seeds each.
	starts uint64
	t      *testing.T
	now    time.Time
	input  config.Input
	cfg    *config.Config
	// allocator is nil while the controller is away.
	allocator *ipam.Allocator
	services  map[string]ipam.Service
	version   int
	nodes     map[string]*view.Node
	agents    map[string]*Agent
	heard     map[string][]Heard
	subnets   subnet.Resolver
	// ended has the addresses that each speaker has stopped announcing.
	ended map[string][]netip.Addr
	// released has the reasons for which addresses were given up, and sent all that the server was sent.
	released []reason.Why
	sent     []sent

	// noARPBudget keeps the speakers from sending probes.
	noARPBudget bool

	// cutOff is the node that cannot reach the servers, and noAPI keeps the speakers' reports from being stored.
	cutOff string
	noAPI  bool
	// used are the addresses that other hosts answer for.
	used func(netip.Addr) bool

	// The first server has 10.0.0.100 onwards. A second, if there is one, answers before it.
	*server
	second *server
}

type sent struct {
	*dhcpv4.DHCPv4
	at time.Time
}

func newWorld(t *testing.T, pools ...string) *world {
	w := &world{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), services: map[string]ipam.Service{},
		nodes: map[string]*view.Node{}, agents: map[string]*Agent{}, ended: map[string][]netip.Addr{},
		server: newServer("10.0.0.1", "10.0.0.100-10.0.0.249"),
		used:   func(netip.Addr) bool { return false },
	}
	for i, name := range []string{"a", "b"} {
		own := netip.AddrFrom4([4]byte{10, 0, 0, byte(11 + i)})
		link := view.Link{Name: "eth0", Addresses: []netip.Prefix{netip.PrefixFrom(own, 24)}}
		w.nodes[name] = &view.Node{
			Name: name, Addresses: []netip.Addr{own}, Speaker: &view.Speaker{Links: []view.Link{link}},
		}
		w.startSpeaker(name)
	}
	w.setPools(pools...)
	w.startController()
	return w
}

// setPools takes the addresses of the pools p0, p1 and so on.
func (w *world) setPools(pools ...string) {
	const object = `{"apiVersion":"metallb.io/v1beta1","kind":%q,"metadata":{"name":%q,"namespace":"ns"},"spec":{%s}}`
	text := fmt.Sprintf(object, "L2Advertisement", "all", "")
	for i, addresses := range pools {
		list, _ := json.Marshal(strings.Fields(addresses))
		text += fmt.Sprintf(object, "IPAddressPool", "p"+strconv.Itoa(i), `"addresses":`+string(list))
	}
	w.input.Namespace = "ns"
	w.input.Objects, _ = document.Parse(text)
	w.load()
}

// load passes the Memory through its stored form.
func (w *world) load() {
	data, _ := w.input.Memory.Encode()
	var err error
	if w.input.Memory, err = config.DecodeMemory(data); err != nil {
		w.t.Fatal(err)
	}
	result := config.Load(w.input)
	if w.cfg, w.input.Memory = result.Config, result.Memory; w.allocator != nil {
		w.allocator.Configure(ipam.Setting{Config: w.cfg})
	}
}

func (w *world) startController() {
	w.allocator = ipam.New()
	w.load()
	for _, s := range w.services {
		w.allocator.Observe(s)
	}
	w.decide()
}

func (w *world) startSpeaker(node string) {
	w.starts++
	w.nodes[node].Lease = view.LeaseHeld
	w.agents[node] = NewAgent(node, func(string) bool { return !w.noARPBudget }, rand.New(rand.NewPCG(w.starts, 0)))
}

func (w *world) stopSpeakerOfA() {
	w.nodes["a"].Lease = view.LeaseGone
	delete(w.agents, "a")
}

// apply creates or edits a Service, which has a port of its own. Annotations are keys and values in turn.
func (w *world) apply(name string, annotations ...string) {
	s, exists := w.services[name]
	if !exists {
		s.Key, s.UID = view.Key{Namespace: "default", Name: name}, strconv.Itoa(w.version)
		s.Created = time.Unix(int64(w.version), 0)
		s.Spec = view.Spec{Families: []view.Family{view.IPv4}, Ports: []view.Port{{Number: int32(w.version)}}}
		if strings.HasPrefix(name, "dual") {
			s.Spec.Families, s.Spec.RequireDualStack = []view.Family{view.IPv4, view.IPv6}, true
		}
	}
	s.Spec.Annotations = map[string]string{}
	for pair := range slices.Chunk(annotations, 2) {
		s.Spec.Annotations[pair[0]] = pair[1]
	}
	w.store(s)
}

func (w *world) store(s ipam.Service) {
	w.version++
	s.Version = strconv.Itoa(w.version)
	w.services[s.Key.Name] = s
	w.allocator.Observe(s)
}

func (w *world) remove(name string) {
	w.allocator.Forget(w.services[name].Key)
	delete(w.services, name)
}

func (w *world) decide() {
	for _, key := range w.allocator.Decide() {
		if s, next := w.services[key.Name], w.allocator.Assignment(key); !slices.Equal(s.Addresses, next.Addresses) {
			s.Addresses, s.Pool, w.released = next.Addresses, next.Pool, append(w.released, next.Released...)
			w.store(s)
		} else {
			w.allocator.Checked(key, next.Next)
		}
	}
}

func (w *world) holds(addr netip.Addr) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(w.services)),
		func(s ipam.Service) bool { return slices.Contains(s.Addresses, addr) })
}

func (w *world) run(period time.Duration) {
	for end := w.now.Add(period); w.now.Before(end); w.now = w.now.Add(step) {
		if w.allocator != nil {
			w.decide()
			current := w.input.Memory.Subnets()
			subnets := w.subnets.Resolve(w.cfg.Pools, current, w.nodes, w.now)
			if !reflect.DeepEqual(subnets, current) {
				w.input.Memory = w.input.Memory.WithSubnets(subnets)
				w.load()
				w.decide()
			}
			cluster := Cluster{Config: w.cfg, Nodes: w.nodes, Held: w.allocator.Claimed}
			leases := Resolve(cluster, "id", w.allocator.LeaseRequests(), w.now)
			if !slices.Equal(leases, w.cfg.Leases) {
				w.input.Memory = w.input.Memory.WithLeases(leases)
				w.load()
				w.decide()
			}
		}
		heard := w.heard
		w.heard = map[string][]Heard{}
		for _, node := range slices.Sorted(maps.Keys(w.agents)) {
			cluster := Cluster{Config: w.cfg, Nodes: w.nodes, Held: w.holds, Stale: w.noAPI}
			out := w.agents[node].Step(cluster, heard[node], w.now)
			if w.ended[node] = out.Ended; !w.noAPI {
				w.nodes[node].Speaker.DHCPLeases, w.nodes[node].Speaker.DHCPSearches = out.Leases, out.Searches
			}
			for _, p := range out.Send {
				w.carry(node, p)
			}
		}
	}
}

// answers reports whether anything answers ARP and ping for an address.
func (w *world) answers(addr netip.Addr) bool {
	return w.used(addr) || w.holds(addr) && !slices.Contains(w.ended["b"], addr)
}

// carry takes a node's packet to the LAN, and the answers back.
func (w *world) carry(node string, p Packet) {
	if p.Message == nil {
		if w.answers(p.Probe) {
			w.heard[node] = append(w.heard[node], Heard{Link: p.Link, Address: p.Probe, MAC: view.MAC{2}})
		}
		return
	}
	m, err := dhcpv4.FromBytes(p.Message.ToBytes())
	if err != nil {
		w.t.Fatal(err)
	}
	w.sent = append(w.sent, sent{m, w.now})
	for _, s := range []*server{w.second, w.server} {
		if s == nil || s.down || node == w.cutOff {
			continue
		}
		if reply := s.answer(m, w.answers); reply != nil {
			w.heard[node] = append(w.heard[node], Heard{Link: p.Link, Message: reply})
		}
	}
}

func (w *world) sentOf(kind dhcpv4.MessageType) []sent {
	return slices.DeleteFunc(slices.Clone(w.sent), func(m sent) bool { return m.MessageType() != kind })
}

// after runs for a period, and compares the Services with a text such as "a=10.0.0.1!LeaseExpiring b=NoDHCPOffer".
func (w *world) after(period time.Duration, want string) {
	w.t.Helper()
	w.run(period)
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(w.services)) {
		a := w.allocator.Assignment(w.services[name].Key)
		text := name + "=" + strings.ReplaceAll(ipam.List(a.Addresses), " and ", "+")
		if a.Refusal != nil {
			text += string(a.Refusal.Reason)
		}
		for _, why := range a.Warnings {
			text += "!" + string(why.Reason)
		}
		parts = append(parts, text)
	}
	if got := strings.Join(parts, " "); got != want {
		w.t.Fatalf("got  %s\nwant %s\nleases: %+v", got, want, w.cfg.Leases)
	}
}

func (w *world) serverHas(count int) {
	w.t.Helper()
	if len(w.leased) != count {
		w.t.Fatalf("the server has the leases %v, want %d", w.leased, count)
	}
}
