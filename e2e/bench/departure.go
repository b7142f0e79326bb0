package main

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// A departure is a cause for which an address leaves a node that still answers probes.
type departure struct {
	id, name, goal string
	inflict        func(*contender, *lab.Node) (undo func())
}

func stopKubernetes(stopSpeaker func(*lab.Role)) func(*contender, *lab.Node) func() {
	return func(c *contender, owner *lab.Node) func() {
		undo := stopKubeProxy(c, owner)
		stopSpeaker(owner.Speaker)
		return func() {
			undo()
			c.start(owner)
		}
	}
}

func stopKubeProxy(_ *contender, owner *lab.Node) func() {
	owner.StopKubeProxy()
	owner.DeleteKubeProxyRules()
	return owner.StartKubeProxy
}

var departures = []departure{
	{"sigterm", "Kubernetes stopped by SIGTERM", "3000 ms", stopKubernetes(func(r *lab.Role) { r.Stop() })},
	{"sigkill", "Kubernetes stopped by SIGKILL", "3000 ms", stopKubernetes(func(r *lab.Role) { r.Kill() })},
	{"kube-proxy", "kube-proxy and its rules gone", "5000 ms", stopKubeProxy},
	{"flush", "nft flush ruleset", "10000 ms", func(_ *contender, owner *lab.Node) func() {
		owner.Nft("flush ruleset")
		return func() { owner.RestartKubeProxy() }
	}},
	{"forwarding", "forwarding switched off", "10000 ms", func(_ *contender, owner *lab.Node) func() {
		owner.Sysctl("net.ipv4.ip_forward", "0")
		return owner.Forward
	}},
	{"overlay", "the overlay's devices gone", "10000 ms", func(_ *contender, owner *lab.Node) func() {
		owner.DeleteOverlay()
		return owner.AddOverlay
	}},
	{"firewall", "a firewall drops all IP", "5000 ms", func(_ *contender, owner *lab.Node) func() {
		return owner.DropIncomingIP()
	}},
	{"arp-cache", "power-off behind an ARP cache", "2000 ms", func(c *contender, owner *lab.Node) func() {
		forget := c.LAN.CacheARP(map[netip.Addr]lab.MAC{c.web.Addresses()[0]: owner.MAC})
		undo := powerOff.inflict(c, owner)
		return func() {
			forget()
			undo()
		}
	}},
	{"broadcasts", "no broadcasts arrive", "", func(_ *contender, owner *lab.Node) func() {
		return owner.DropBroadcasts()
	}},
	{"cordon", "kubectl cordon", "2000 ms", func(c *contender, owner *lab.Node) func() {
		c.Kubectl("cordon", owner.Name)
		return func() { c.Kubectl("uncordon", owner.Name) }
	}},
}

func departureScenarios(s settings) (all []scenario) {
	for _, d := range departures {
		all = append(all, scenario{name: "leave/" + d.id, run: func(b *bench) {
			b.times("To another node's claim: "+d.name, d.goal, fairlead(b, lab.K3s()).departs(d, b.fewer(4)))
		}})
	}
	all = append(all, scenario{name: "leave/guarded/fairlead", run: func(b *bench) {
		fairlead(b, lab.K3s()).guardedKillAll(b)
	}})
	if s.metalLB != "" {
		all = append(all, scenario{name: "leave/guarded/metallb", run: func(b *bench) {
			metalLBWith(b, lab.K3s()).guardedKillAll(b)
		}})
	}
	return all
}

// guardedKillAll measures what k3s-killall.sh costs the clients of a Service that no test can reach.
func (c *contender) guardedKillAll(b *bench) {
	c.web.Delete()
	c.web = c.Service("guarded", lab.OnlyFrom(c.Client))
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		var outages, dark samples
		killAll := fault{inflict: func(c *contender, owner *lab.Node) func() {
			c.daemons[owner].Signal(signal)
			c.daemons[owner].WaitExit()
			undo := owner.ClearKubernetes()
			began := time.Now()
			c.Wait("a new connection to each address", func() error {
				if took := c.Client.Connect(c.web, 2, 100*time.Millisecond); len(took) < 2 {
					return errors.New("one was not accepted")
				}
				return nil
			})
			dark.add(time.Since(began))
			return func() {
				undo()
				c.WaitProxied(c.web)
				c.start(owner)
			}
		}}
		for range b.fewer(4) {
			time.Sleep(recoveryTime)
			outages = append(outages, c.outages(killAll, false, 1)...)
		}
		event := fmt.Sprintf("Source ranges admit only clients, %s and k3s-killall.sh, %s: ", unix.SignalName(signal),
			c.name)
		b.times(event+"from its end to a new connection", c.goal("no longer than MetalLB's"), dark)
		b.times(event+"outage of an open UDP flow", c.goal("no longer than MetalLB's"), outages)
	}
}

// testCycle is a multiple of the intervals of a speaker's tests and of its looks at its own node.
const testCycle = 6 * time.Second

// recoveryTime lets the last victim regain the API server, and its faults be withdrawn.
const recoveryTime = 8 * time.Second

func (c *contender) departs(d departure, runs int) (took samples) {
	for range runs {
		time.Sleep(recoveryTime)
		owner, wire := c.settle(), c.LAN.Capture()
		c.podsAwayFrom(owner)
		randomPhase(testCycle)
		began := time.Now()
		undo := d.inflict(c, owner)
		took.add(timesTo(wire, c.web, began, "another node's claim", func(f lab.Frame) bool {
			return f.Kind == lab.Announcement && f.At != owner.MAC
		})...)
		wire.Stop()
		c.WaitOwner(c.web, owner.Others()...)
		undo()
	}
	return took
}
