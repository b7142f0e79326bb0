package netfilter

import (
	"context"
	"hash/crc32"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

const (
	// answerLifetime is how long a node still answers for its connections after its speaker has gone for good. It
	// outlasts a working day. The addresses last longer, so that no question meets half of the rules.
	answerLifetime, addressLifetime = 12 * time.Hour, 24 * time.Hour
	// forgetDelay keeps an address's connections through a Service's being deleted and made again.
	forgetDelay = time.Minute
)

// HandOver keeps connections on the nodes that have their state, wherever their packets arrive. Any goroutine may call
// its methods.
type HandOver struct {
	rules  *Rules
	tables []*handOverTable
	// testNow has the next test made at once.
	testNow wake.Signal
	// timeouts are conntrack's, as the rules were last told. They belong to the goroutine that tests.
	timeouts []time.Duration
	// dropDatagramFlows deletes the UDP entries of an address, unless this node announces it.
	dropDatagramFlows func(addr netip.Addr, spared map[netip.AddrPort]bool)

	mu      sync.Mutex
	tracker *handover.Tracker
	kept    map[netip.Addr]keptAddress
	// offers are the addresses whose new UDP flows are offered to their former owners.
	offers map[netip.Addr]offer
	// notices are those still to be sent, and noticesRead is when those of other nodes were last read.
	notices     map[netip.Addr]notice
	noticesRead time.Time
	// lost has when this node learned that another has gained an address, until it knows by what kind of move.
	lost map[netip.Addr]time.Time
	// fromLAN are the rules that the chain of that name was last given.
	fromLAN []clause
	// holding is the rule that holds a datagram. It is nil if the kernel cannot.
	holding clause
	// tested has, for each network with a Service address, the one that its latest test was sent to.
	tested map[netip.Prefix]netip.Addr
	// all and asked are the networks that the variable chains were last given.
	all, asked []handover.Network
	// neighbours are the other nodes' addresses, likewise.
	neighbours []netip.Addr
	status     handover.Status
	// inTouchSince is zero before the first test, and while this node is cut off.
	inTouchSince time.Time
	partitioned  []string
	// noSocket is why the speaker's own packets cannot be sent.
	noSocket error
}

type keptAddress struct {
	// tcpPort is one of its ports, or zero.
	tcpPort uint16
	hasUDP  bool
	// until is zero while a Service has it.
	until time.Time
}

// newHandOver adds the tables for hand-over to some Rules. Both must then be Run.
func newHandOver(r *Rules) *HandOver {
	h := &HandOver{
		rules: r, testNow: wake.New(), kept: map[netip.Addr]keptAddress{}, offers: map[netip.Addr]offer{},
		tested: map[netip.Prefix]netip.Addr{}, notices: map[netip.Addr]notice{}, lost: map[netip.Addr]time.Time{},
	}
	for _, family := range headers() {
		h.tables = append(h.tables, newHandOverTable(r, family, testerOf(family, r.class)))
	}
	return h
}

// testerOf returns an address that no host has, from the ranges for benchmarks (RFC 2544 and RFC 5180). Each class has
// its own, so that the rules of one leave the tests of another alone.
func testerOf(family header, class string) netip.Addr {
	sum := crc32.ChecksumIEEE([]byte("fairlead" + class))
	if family == ipv4 {
		return netip.AddrFrom4([4]byte{198, 19, byte(sum >> 8), byte(sum)})
	}
	return netip.AddrFrom16([16]byte{0x20, 0x01, 0, 0x02, 14: byte(sum >> 8), 15: byte(sum)})
}

// Run tests the ways to the other nodes, and resets the connections that none claims, until the context ends.
func (h *HandOver) Run(ctx context.Context) { runAll(ctx, h.tasks()) }

func (h *HandOver) tasks() []func(context.Context) {
	tasks := []func(context.Context){h.test, h.holdDatagrams}
	for _, t := range h.tables {
		tasks = append(tasks, func(ctx context.Context) { h.resetUnclaimed(ctx, t.header) })
	}
	return tasks
}

func runAll(ctx context.Context, tasks []func(context.Context)) {
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Go(func() { task(ctx) })
	}
	running.Wait()
}

// tableOf returns nil for an address of a family that the kernel lacks.
func (h *HandOver) tableOf(addr netip.Addr) *handOverTable {
	if i := slices.IndexFunc(h.tables, func(t *handOverTable) bool { return t.header.has(addr) }); i >= 0 {
		return h.tables[i]
	}
	return nil
}

// SetNodes says what is known of all nodes, and which links this one has.
func (h *HandOver) SetNodes(self string, own []view.Link, nodes []*view.Node) {
	h.mu.Lock()
	defer h.mu.Unlock()
	first := h.tracker == nil
	if first {
		h.tracker = handover.New(h.inherited())
	}
	if h.tracker.SetNodes(self, own, nodes); first {
		h.inheritOffers()
	}
	h.offerFrom(own)
	changed := !reflect.DeepEqual(h.all, h.tracker.Networks())
	h.judge()
	h.putNodes()
	// A node that has been silent may have come back.
	if changed || len(h.status.Unreached) > 0 {
		h.testNow.Send()
	}
}

func (h *HandOver) inherited() (senders []handover.Sender) {
	for _, t := range h.tables {
		found, _ := t.read(t.nodes) // a table that cannot be read has none
		for _, e := range found {
			if addr, ok := netip.AddrFromSlice(e.Val); ok && len(e.Key) == len(view.MAC{}) {
				senders = append(senders, handover.Sender{MAC: view.MAC(e.Key), Address: addr})
			}
		}
	}
	return senders
}

// putNodes has the kernel answer the other nodes, and ask them unless that is known to be in vain.
func (h *HandOver) putNodes() {
	networks, off := h.tracker.Networks(), h.status.Off
	neighbours := h.tracker.Neighbours()
	inVain := off != nil && (off.Reason == handover.OutputFiltered || off.Reason == handover.ConntrackBypassed)
	for _, t := range h.tables {
		var nodes, protocols []element
		for _, s := range h.tracker.Senders() {
			if t.header.has(s.Address) {
				nodes = append(nodes, element{t.nodes, string(s.MAC[:]), raw(s.Address), answerLifetime},
					element{set: t.nodeMACs, key: string(s.MAC[:]), lifetime: answerLifetime})
			}
		}
		if len(nodes) > 0 && !inVain {
			for _, number := range []byte{unix.IPPROTO_TCP, unix.IPPROTO_UDP, t.header.icmp} {
				key := string([]byte{number})
				protocols = append(protocols, element{set: t.asking, key: key, lifetime: shortLifetime})
			}
		}
		t.put(group{name: "nodes"}, nodes)
		t.put(group{name: "asking"}, protocols)
		if !slices.Equal(h.neighbours, neighbours) {
			t.putNeighbours(neighbours)
		}
		if !reflect.DeepEqual(h.all, networks) {
			t.putRules(t.toAll, t.perHop(networks, t.copyRules))
			t.putRules(t.learn, t.perHop(networks, t.learnRules))
		}
	}
	h.all, h.neighbours = networks, neighbours
}

// Keep has the connections to an address handed over, whichever node announces it.
func (h *HandOver) Keep(addr netip.Addr, ports []view.Port) {
	t := h.tableOf(addr)
	if t == nil {
		return
	}
	var kept keptAddress
	for _, port := range ports {
		if kept.hasUDP = kept.hasUDP || port.Protocol == "UDP"; port.Protocol == "TCP" && kept.tcpPort == 0 {
			kept.tcpPort = uint16(port.Number)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kept[addr] = kept
	added := t.put(group{addr: addr}, []element{{set: t.addresses, key: raw(addr), lifetime: addressLifetime}})
	if i := handover.NetworkOf(h.all, addr); added && i >= 0 && !h.tested[h.all[i].Subnet].IsValid() {
		h.testNow.Send()
	}
}

// Forget undoes Keep, after a while.
func (h *HandOver) Forget(addr netip.Addr) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if kept, ok := h.kept[addr]; ok && kept.until.IsZero() {
		h.kept[addr] = keptAddress{until: time.Now().Add(forgetDelay)}
	}
}

// SetPartitioned names the nodes that are known to live, although this one does not hear them.
func (h *HandOver) SetPartitioned(nodes []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.partitioned = nodes
}

// Await waits, though not for long, until all that has been said is in the kernel. It must come before an address is
// drawn here: the first packet of an older connection to meet no rule has it reset.
func (h *HandOver) Await() {
	for _, t := range h.tables {
		t.await()
	}
}

// expire drops the addresses and the offers whose time is up.
func (h *HandOver) expire(now time.Time) {
	for addr, kept := range h.kept {
		if !kept.until.IsZero() && now.After(kept.until) {
			delete(h.kept, addr)
			h.tableOf(addr).put(group{addr: addr}, nil)
		}
	}
	h.expireOffers(now)
}

// Status says whether hand-over works, and what it is doing.
func (h *HandOver) Status() handover.Status {
	for _, t := range h.tables {
		if why := t.unavailable(); why != nil {
			return handover.Status{Off: why}
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.noSocket != nil {
		return handover.Status{Off: &reason.Why{
			Reason: handover.HandOverUntested, Detail: "no test packet can be sent: " + h.noSocket.Error(),
			Fix: "give the speaker the NET_RAW capability",
		}}
	}
	if h.tracker == nil {
		return handover.Status{Off: handover.Untested()}
	}
	return h.status
}
