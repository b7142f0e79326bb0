package main

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func bgpScenarios() (all []scenario) {
	for _, kind := range []lab.RouterKind{lab.BIRD, lab.FRR} {
		name := "bgp/" + strings.ToLower(string(kind))
		all = append(all,
			scenario{name: name + "/restarts", run: func(b *bench) {
				r := newRouted(b, kind, "")
				r.speakerRestarts()
				r.routerRestarts()
			}},
			scenario{name: name + "/defaults", run: func(b *bench) {
				r := newRouted(b, kind, "")
				r.speakerKills()
				r.deadNodes()
				r.peerEdits()
			}},
			scenario{name: name + "/graceful", run: func(b *bench) {
				newRouted(b, kind, graceful).gracefulRestarts("without BFD")
			}},
			// Others' load could stall BFD at 50 ms, and so withdraw a route early.
			scenario{name: name + "/fast", alone: true, run: func(b *bench) {
				r := newRouted(b, kind, graceful+", bfdProfile: fast")
				r.endpointChanges()
				r.powerOffs()
				r.gracefulRestarts("with BFD at 50 ms x 3")
			}},
		)
	}
	return append(all, scenario{name: "bgp/full-table", alone: true, run: fullTable})
}

const (
	graceful     = ", enableGracefulRestart: true"
	bfdInterval  = 50 * time.Millisecond
	bfdDetection = 3 * bfdInterval
	// dialCycle is the longest gap between two attempts to connect.
	dialCycle = time.Second
	// bfdRestart is how long BFD may take to start after a graceful restart.
	bfdRestart = 3 * time.Second

	routedConfig = `apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: routed}
spec: {addresses: [10.77.8.1-10.77.8.9, "fd77:8::1-fd77:8::9"]}
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata: {name: routed}
---
apiVersion: metallb.io/v1beta1
kind: BFDProfile
metadata: {name: fast}
spec: {transmitInterval: 50, receiveInterval: 50, detectMultiplier: 3}
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata: {name: router}
spec: {myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, dualStackAddressFamily: true%s}
`
)

// routed is two nodes and the router of docs/reference/bgp.md. Times run to the change in the router's kernel table.
type routed struct {
	*lab.Lab
	b            *bench
	router       *lab.Router
	birch, cedar *lab.Node
	web, local   *lab.Service
}

func newRouted(b *bench, kind lab.RouterKind, peerSettings string) *routed {
	l := lab.New(b, lab.Nodes(2))
	r := &routed{Lab: l, b: b, router: l.Gateway.AddRouter(kind), birch: l.Nodes[0], cedar: l.Nodes[1]}
	r.router.Start(r.router.Documented("two nodes"))
	l.Apply(fmt.Sprintf(routedConfig, peerSettings))
	r.web, r.local = l.Service("web"), l.Service("local", lab.Local(l.Nodes...))
	r.router.WaitReaches(r.web, l.Nodes...)
	r.router.WaitReaches(r.local, l.Nodes...)
	l.WaitProxied(r.web)
	l.WaitProxied(r.local)
	return r
}

func (r *routed) figure(text string) string { return fmt.Sprintf("BGP, %s: %s", r.router.Kind, text) }

// timeRoutes returns how long after the start of an event each of a Service's addresses was routed through the nodes.
func (r *routed) timeRoutes(s *lab.Service, event func(), nodes ...*lab.Node) (took []time.Duration) {
	addresses := s.Addresses()
	log := r.router.LogRoutes(addresses...)
	defer log.Stop()
	began := time.Now()
	event()
	for _, addr := range addresses {
		took = append(took, log.Await(began, addr, nodes...))
	}
	r.router.WaitReaches(s, nodes...)
	return took
}

func (r *routed) speakerRestarts() {
	var stops, starts samples
	for range r.b.fewer(2) {
		stops.add(r.timeRoutes(r.web, func() { r.birch.Speaker.Stop() }, r.cedar)...)
		starts.add(r.timeRoutes(r.web, func() { r.birch.Speaker.Start() }, r.Nodes...)...)
	}
	r.b.times(r.figure("speaker starts, to its routes"), "500 ms", starts)
	r.b.times(r.figure("SIGTERM without graceful restart, to its routes gone"), "at once", stops)
}

func (r *routed) speakerKills() {
	var took samples
	for range r.b.fewer(4) {
		took.add(r.timeRoutes(r.web, r.birch.Speaker.Kill, r.cedar)...)
		r.birch.Speaker.Start()
		r.router.WaitReaches(r.web, r.Nodes...)
	}
	r.b.times(r.figure("speaker killed for good, to its routes gone"), "10000 ms", took)
}

func (r *routed) routerRestarts() {
	var took samples
	for range r.b.fewer(2) {
		r.router.Crash()
		randomPhase(dialCycle)
		took.add(r.timeRoutes(r.web, func() { r.router.Start(r.router.Documented("two nodes")) }, r.Nodes...)...)
	}
	r.b.times(r.figure("router restarts, to both nodes' routes"), "10000 ms", took)
}

func (r *routed) endpointChanges() {
	var took samples
	for run := range r.b.runs * 2 {
		nodes := r.Nodes[:1+run%2]
		var endpoints []lab.Endpoint
		for _, node := range nodes {
			endpoints = append(endpoints, lab.Ready(node))
		}
		time.Sleep(time.Second) // so that it is a lone change, and not one of a burst
		took.add(r.timeRoutes(r.local, func() { r.local.SetEndpoints(endpoints...) }, nodes...)...)
	}
	r.b.times(r.figure("endpoint change under Local, to the route change"), "20 ms", took)
}

func (r *routed) powerOffs() {
	var took samples
	for range r.b.fewer(2) {
		r.router.WaitBFD(r.cedar.IPv4, int(bfdDetection.Milliseconds()))
		randomPhase(bfdInterval)
		took.add(r.timeRoutes(r.web, r.cedar.PowerOff, r.birch)...)
		r.cedar.PowerOn()
		r.router.WaitReaches(r.web, r.Nodes...)
	}
	r.WaitProxied(r.web)
	r.b.times(r.figure("node powered off, BFD at 50 ms x 3, to its routes gone"), "300 ms", took)
}

func (r *routed) deadNodes() {
	var took samples
	for range r.b.fewer(4) {
		randomPhase(time.Second)
		took.add(r.timeRoutes(r.web, r.cedar.PowerOff, r.birch)...)
		r.cedar.PowerOn()
		r.router.WaitReaches(r.web, r.Nodes...)
	}
	r.b.times(r.figure("node powered off, no BFD and no holdTime, to its routes gone"), "15000 ms", took)
}

func (r *routed) peerEdits() {
	runs, gaps := r.b.fewer(4), 0
	for run := range runs {
		// Only IPv4 counts, since FRR deletes an IPv6 route to change its next hops.
		log, hold := r.router.LogRoutes(r.web.Addresses()[0]), 30+run
		r.Apply(fmt.Sprintf(routedConfig, fmt.Sprintf(", holdTime: %ds", hold)))
		for _, node := range r.Nodes {
			r.router.WaitNeighbor(node.IPv4, lab.Neighbor{RouterID: node.IPv4, HoldSeconds: hold})
		}
		r.router.WaitReaches(r.web, r.Nodes...)
		gaps += withdrawals(log.Changes(), 1)
		log.Stop()
	}
	r.b.note(r.figure("BGPPeer's holdTime edited"), "none", runs, "%d addresses were ever without a route", gaps)
}

// fullTable measures what a router's routes cost a speaker.
func fullTable(b *bench) {
	const routes = 300_000
	l := lab.New(b, lab.Nodes(1), lab.NoKubeProxy())
	router, node := l.Gateway.AddScriptedRouter(), l.Nodes[0]
	l.Apply(fmt.Sprintf(routedConfig, ""))
	conn := router.Establish(router.Accept())
	node.WaitEstablished("router")
	before := usageOf(b, node.Speaker.Process)
	// The speaker comes to the NOTIFICATION only after the last route.
	router.Send(conn, lab.FullTable(routes), lab.BGPMessage(lab.BGPNotification, 6, 2))
	node.WaitPeerError("router", "administrative shutdown")
	after := usageOf(b, node.Speaker.Process)
	b.note(fmt.Sprintf("BGP: the router sends %d routes, one to an UPDATE", routes), "no growth", 1,
		"%.0f MiB, then %.0f MiB; %v of CPU", before.mebibytes, after.mebibytes, after.cpu-before.cpu)
}

func (r *routed) gracefulRestarts(setting string) {
	var starts samples
	runs, opened, broken, withdrawn := r.b.fewer(4), 0, 0, 0
	for range runs {
		connections, log := r.Client.Dial(r.web), r.router.LogRoutes(r.web.Addresses()...)
		r.local.SetEndpoints(lab.Ready(r.cedar))
		r.router.WaitReaches(r.local, r.cedar)
		r.birch.Speaker.Stop()
		// Only the new speaker can send this route, so it marks the restart's end.
		r.local.SetEndpoints(lab.Ready(r.birch), lab.Ready(r.cedar))
		starts.add(r.timeRoutes(r.local, func() { r.birch.Speaker.Start() }, r.Nodes...)...)
		// BFD's start follows BGP's, and must do no harm either.
		time.Sleep(bfdRestart)
		opened, broken = opened+connections.Count(), broken+len(connections.Broken())
		withdrawn += withdrawals(log.Changes(), len(r.Nodes))
		connections.Close()
		log.Stop()
	}
	r.b.times(r.figure("graceful restart "+setting+", speaker's start to a new route"), "500 ms", starts)
	r.b.note(r.figure("graceful restart "+setting), "none", runs, "%d routes withdrawn, %d of %d connections broken",
		withdrawn, broken, opened)
}

// withdrawals counts the addresses that ever had fewer next hops than they should.
func withdrawals(changes []lab.RouteChange, hops int) int {
	hit := map[netip.Addr]bool{}
	for _, change := range changes {
		if len(change.NextHops) < hops {
			hit[change.Addr] = true
		}
	}
	return len(hit)
}
