package main

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

var api4, api6 = netip.MustParseAddrPort("10.77.0.40:6443"), netip.MustParseAddrPort("[fd77::40]:6443")

const (
	// A new connection is tried this often, without waiting for the last. It is the least that a figure can read.
	attemptInterval = 10 * time.Millisecond
	// idleWatches are open at each fault. One that is not reset within resetLimit of the recovery counts as hanging.
	idleWatches, resetLimit = 20, 3 * time.Second
)

// A holder is a program that holds the API server's address on three nodes, each with a stub of a server.
type holder struct {
	*lab.Lab
	name    string
	api     netip.AddrPort
	servers map[*lab.Node]*lab.StubServer
	// start starts the program on a node.
	start func(*lab.Node)
}

func controlPlaneScenarios(s settings) []scenario {
	all := []scenario{
		{name: "control-plane/fairlead", run: func(b *bench) { measureMembers(b, api4, fairleadName) }},
		{name: "control-plane/fairlead-ipv6", run: func(b *bench) { measureMembers(b, api6, fairleadName+" on IPv6") }},
		{name: "control-plane/keepalived", run: func(b *bench) {
			keepalivedHolder(b, "keepalived at its defaults", "").measurePowerOff(b, "", "")
		}},
		{name: "control-plane/keepalived-tuned", run: func(b *bench) {
			keepalivedHolder(b, "keepalived at 60 ms", "version 3\nadvert_int 0.06").measurePowerOff(b, "", "")
		}},
	}
	if s.kubeVIP != "" {
		all = append(all, kubeVIPScenarios()...)
	}
	return all
}

func newHolder(l *lab.Lab, name string, api netip.AddrPort, start func(*lab.Node)) *holder {
	h := &holder{Lab: l, name: name, api: api, start: start, servers: map[*lab.Node]*lab.StubServer{}}
	for _, node := range l.Nodes {
		h.servers[node] = node.AddStubServer(api.Port())
		h.servers[node].Start()
		start(node)
	}
	return h
}

func measureMembers(b *bench, api netip.AddrPort, name string) {
	l, members := lab.New(b, lab.NoCluster()), map[*lab.Node]*lab.Member{}
	for _, node := range l.Nodes {
		members[node] = node.AddMember(api.Addr())
	}
	var first samples
	for node := l.Nodes[0]; len(first) < b.fewer(4); members[node].Stop() {
		node.Nft("flush ruleset")
		began := time.Now()
		members[node].Start()
		members[node].WaitReady()
		l.Wait("a reply to ping", func() error { return l.Client.Ping(api.Addr()) })
		first.add(time.Since(began))
	}
	b.times("API address: first member started, to a reply to ping, "+name, "under 2 s", first)

	h := newHolder(l, name, api, func(node *lab.Node) { members[node].Start() })
	h.measurePowerOff(b, "under 0.3 s", "all within 2 s")
	h.measure(b, "holder's server killed", "under 0.5 s", "", b.fewer(2), func(node *lab.Node) func() {
		h.servers[node].Kill()
		return h.servers[node].Start
	})
	h.measure(b, "holder's server frozen", "within 10 s", "all", b.fewer(4), func(node *lab.Node) func() {
		h.servers[node].Freeze()
		return h.servers[node].Thaw
	})

	var healed samples
	for range b.fewer(4) {
		node := h.settle()
		heal := l.LAN.Partition(lab.Hosts(node), lab.Hosts(node.Others()...))
		time.Sleep(10 * time.Second) // each side has by then given the other up
		heal()
		began := time.Now()
		h.waitHolder()
		healed.add(time.Since(began))
	}
	b.times("API address: partition healed, to one holder, "+name, "within 3 s", healed)
}

func keepalivedHolder(b *bench, name, tuning string) *holder {
	l := lab.New(b, lab.NoCluster())
	return newHolder(l, name, api4, func(node *lab.Node) {
		// Each start has a folder of its own, since with an old PID file keepalived believes that it still runs.
		config := fmt.Sprintf(keepalivedInstance, 0, 150-50*slices.Index(l.Nodes, node), tuning, api4.Addr())
		path := l.WriteFile(fmt.Sprint(node.Name, time.Now().UnixNano(), "/keepalived.conf"), config)
		node.Process("keepalived", "keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp",
			"--use-file="+path, "--pid="+filepath.Dir(path)+"/main.pid", "--vrrp_pid="+filepath.Dir(path)+"/vrrp.pid",
		).Start()
	})
}

func (h *holder) waitHolder() (node *lab.Node) {
	h.Wait("one holder", func() error {
		nodes := h.Answerers(h.api.Addr())
		if len(nodes) != 1 || nodes[0] == nil {
			return fmt.Errorf("the answers point to %v", nodes)
		}
		node = nodes[0]
		return nil
	})
	return node
}

// settle gives every program the time to join the others, and returns the holder.
func (h *holder) settle() *lab.Node {
	h.waitHolder()
	time.Sleep(4 * time.Second)
	return h.waitHolder()
}

func (h *holder) measurePowerOff(b *bench, goal, watchGoal string) {
	h.measure(b, "holder powered off", goal, watchGoal, b.fewer(2), func(node *lab.Node) func() {
		node.PowerOff()
		h.servers[node].Kill()
		return func() {
			node.Boot()
			h.servers[node].Start()
			h.start(node)
		}
	})
}

// measure times, from a fault of the holder, the first new connection that another node serves, and the last reset.
func (h *holder) measure(b *bench, fault, goal, watchGoal string, runs int, inflict func(*lab.Node) (undo func())) {
	var served samples
	reset, slowest := 0, time.Duration(0)
	for range runs {
		node := h.settle()
		ctx, cancel := context.WithCancel(context.Background())
		var watches []<-chan time.Time
		for range idleWatches {
			ended, err := h.Client.APIClient(h.api).Watch(ctx)
			if err != nil {
				b.Fatalf("opening a watch: %v", err)
			}
			watches = append(watches, ended)
		}
		time.Sleep(time.Second)
		randomPhase(time.Second)
		began := time.Now()
		undo := inflict(node)
		served.add(h.firstServed(b, node).Sub(began))
		time.Sleep(resetLimit)
		for _, ended := range watches {
			if len(ended) > 0 {
				reset, slowest = reset+1, max(slowest, (<-ended).Sub(began))
			}
		}
		cancel()
		undo()
	}
	b.times(fmt.Sprintf("API address: %s, to a new connection, %s", fault, h.name), goal, served)
	last := ""
	if reset > 0 {
		last = ", the last after " + milliseconds(slowest) + " ms"
	}
	b.note(fmt.Sprintf("API address: %s, idle watches reset, %s", fault, h.name), watchGoal, runs,
		"%d of %d%s", reset, runs*idleWatches, last)
}

// firstServed returns when a new connection was first served by another node than this one.
func (h *holder) firstServed(b *bench, not *lab.Node) time.Time {
	ctx, cancel := context.WithTimeout(context.Background(), lab.Patience)
	var attempts sync.WaitGroup
	defer attempts.Wait()
	defer cancel()
	client, served := h.Client.APIClient(h.api), make(chan time.Time, 1)
	for tick := time.Tick(attemptInterval); ; {
		attempts.Go(func() {
			// A short wait keeps the attempts few. The next ones take the place of a retransmission.
			attempt, end := context.WithTimeout(ctx, time.Second/2)
			defer end()
			if node, err := client.AskAfresh(attempt); err == nil && node != not.Name {
				select {
				case served <- time.Now():
				default:
				}
			}
		})
		select {
		case at := <-served:
			return at
		case <-tick:
		case <-ctx.Done():
			b.Fatalf("no new connection was served")
		}
	}
}
