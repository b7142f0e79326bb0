package main

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// scaleGoals are the goals for one number of Services.
type scaleGoals struct {
	size                   int
	answered, ready, moved string
}

func scaleScenarios(s settings) (all []scenario) {
	installers := map[string]func(*bench) *contender{
		"fairlead": func(b *bench) *contender {
			return installedFairlead(lab.New(b, lab.NoKubeProxy(), lab.NoAudit(), lab.NoRoles()))
		},
		"metallb": func(b *bench) *contender {
			return installMetalLB(b, lab.New(b, lab.NoKubeProxy(), lab.NoAudit(), lab.NoInstall()))
		},
	}
	for _, goals := range []scaleGoals{{1000, "8 s", "", "1 s"}, {10000, "1.75 times the floor", "4 times", "3 s"}} {
		for _, name := range []string{"fairlead", "metallb"} {
			if name == "metallb" && s.metalLB == "" {
				continue
			}
			all = append(all,
				scenario{name: fmt.Sprintf("scale/layer2/%d/%s", goals.size, name), alone: true, run: func(b *bench) {
					newScaleRun(b, installers[name](b), goals, "layer 2").layer2()
				}},
				scenario{name: fmt.Sprintf("scale/bgp/%d/%s", goals.size, name), alone: true, run: func(b *bench) {
					newScaleRun(b, installers[name](b), goals, "BGP").bgp()
				}},
			)
		}
	}
	return all
}

// scaleRun is a contender that has yet to start, with Services waiting for it. No kube-proxy runs, since three would
// take both cores.
type scaleRun struct {
	*contender
	b        *bench
	goals    scaleGoals
	protocol string
	batch    *lab.Batch
	progress *lab.Progress
	// writesBefore is what writes returned before the start.
	writesBefore float64
}

func newScaleRun(b *bench, c *contender, goals scaleGoals, protocol string) *scaleRun {
	c.Widen()
	c.Apply(lab.WidePool)
	batch := c.Batch("web", corev1.ServiceTypeLoadBalancer, goals.size)
	return &scaleRun{contender: c, b: b, goals: goals, protocol: protocol, batch: batch}
}

func (r *scaleRun) note(figure, goal, format string, args ...any) {
	r.b.note(fmt.Sprintf("%d Services, %s, %s: %s", r.goals.size, r.protocol, r.name, figure), r.goal(goal), 1,
		format, args...)
}

const l2Advertisement = "{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: all}}"

func (r *scaleRun) layer2() {
	r.Apply(l2Advertisement)
	r.floor("before")
	claims := r.LAN.FollowClaims()
	began := r.begin()
	addresses, assigned := r.progress.WaitAssigned()
	r.batch.Wait("addresses to be announced", func() int { return claims.Count(nil) })
	answered := lastClaim(claims)
	r.note("start, to all assigned", "", "%.1f s", assigned.Sub(began).Seconds())
	r.note("start, to all answered", r.goals.answered, "%.1f s", answered.Sub(began).Seconds())
	r.settleAndCount(began)

	r.answers(addresses)
	r.failover(claims)
	r.killAll()
	r.progress.Stop()
	r.floor("after")
}

func (r *scaleRun) begin() time.Time {
	r.progress, r.writesBefore = r.batch.Follow(), r.writes()
	began := time.Now()
	r.startAll()
	return began
}

func lastClaim(claims *lab.Claims) (last time.Time) {
	for _, claim := range claims.Now() {
		if claim.Since.After(last) {
			last = claim.Since
		}
	}
	return last
}

// settleAndCount waits until all is written, and says what it took.
func (r *scaleRun) settleAndCount(began time.Time) {
	if r.name == fairleadName {
		r.note("start, to all Ready", r.goals.ready, "%.1f s", r.progress.WaitReady().Sub(began).Seconds())
	}
	r.waitQuiet()
	m := r.memory(r.b)
	r.note("CPU time of all four processes", "", "%.0f s", r.cpu(r.b).Seconds())
	r.note("resident memory, controller / largest speaker", memoryGoal, "%.0f / %.0f MiB", m.controller, m.speaker)
	goal := "5"
	if r.protocol == "layer 2" {
		goal = "3"
	}
	r.note("API writes for each Service", goal, "%.2f", (r.writes()-r.writesBefore)/float64(r.goals.size))
}

// writes counts those of every kind but Leases, which are renewed whatever else happens.
func (r *scaleRun) writes() float64 { return r.API.Writes("") - r.API.Writes(`resource="leases"`) }

// waitQuiet waits until the API server has stored nothing but Leases for a while.
func (c *contender) waitQuiet() {
	const period, leaseWrites = 2 * time.Second, 8
	c.WaitUpTo(time.Hour, "the writes to end", func() error {
		before := c.API.Revision()
		time.Sleep(period)
		if writes := c.API.Revision() - before; writes > leaseWrites {
			return fmt.Errorf("there were %d in %v", writes, period)
		}
		return nil
	})
}

func (r *scaleRun) answers(addresses []netip.Addr) {
	const asked, burst, pause = 1000, 5000, 2 * time.Millisecond
	pick := func(count int) []netip.Addr {
		picked := make([]netip.Addr, count)
		for i := range picked {
			picked[i] = addresses[rand.N(len(addresses))]
		}
		return picked
	}
	report := func(figure, goal string, wanted int, took []time.Duration) {
		slices.Sort(took)
		if len(took) == 0 {
			r.note(figure, goal, "none of %d answered", wanted)
			return
		}
		r.note(figure, goal, "median %d us, 99%% within %d us, %d of %d unanswered",
			took[len(took)/2].Microseconds(), took[len(took)*99/100].Microseconds(), wanted-len(took), wanted)
	}
	report("ARP answer", "below MetalLB's", asked, r.LAN.TimeAnswers(pick(asked), pause))
	report("floor, the kernel's ARP answer for its own address", "", asked,
		r.LAN.TimeAnswers(slices.Repeat([]netip.Addr{r.Nodes[0].IPv4}, asked), pause))
	r.note(fmt.Sprintf("burst of %d ARP requests", burst), "all", "%d answered, with net.core.rmem_max at %s",
		r.LAN.Burst(pick(burst)), strings.TrimSpace(r.Nodes[0].Run("sysctl", "-n", "net.core.rmem_max")))

	// A Node's labels can bear on every address, so each change has them all looked at again.
	var took []time.Duration
	const resyncs, askedInEach = 50, 100
	for i := range resyncs {
		r.Nodes[0].Label("resync", fmt.Sprint(i))
		took = append(took, r.LAN.TimeAnswers(pick(askedInEach), pause/4)...)
	}
	report("ARP answer during full resyncs", "below MetalLB's", resyncs*askedInEach, took)
	r.waitQuiet()
}

func (r *scaleRun) failover(claims *lab.Claims) {
	victim := r.Nodes[1] // the first has all the pods
	r.ready(victim)
	share := r.goals.size - claims.Count(victim)
	began := time.Now()
	victim.PowerOff()
	r.batch.Wait("addresses to move", func() int { return claims.Count(victim) })
	r.note(fmt.Sprintf("node powered off, to its %d addresses announced by others", share), r.goals.moved, "%.2f s",
		lastClaim(claims).Sub(began).Seconds())
	if r.name == fairleadName {
		r.waitQuiet()
		r.note("Services that stopped being Ready meanwhile", "none", "%d", r.progress.Setbacks())
	}
}

// floor times the API server alone. It is quicker once its heap has grown, so it is timed both before and after.
func (r *scaleRun) floor(when string) {
	patching, replacing := r.batch.TimeStatusWrites()
	r.note("floor "+when+", a bare status write each, 16 at a time", "", "%.1f s by PATCH, %.1f s by PUT",
		patching.Seconds(), replacing.Seconds())
}

const (
	bgpEverything = `{apiVersion: metallb.io/v1beta1, kind: BGPAdvertisement, metadata: {name: all}}
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata: {name: router}
spec: {myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1}
`
	birdForThree = `router id 10.77.0.1;
protocol device {}
template bgp nodes { local as 64600; passive; ipv4 { import all; export none; }; }
protocol bgp from nodes { neighbor 10.77.0.11 as 64601; }
protocol bgp from nodes { neighbor 10.77.0.12 as 64601; }
protocol bgp from nodes { neighbor 10.77.0.13 as 64601; }
`
)

func (r *scaleRun) bgp() {
	router := r.Gateway.AddRouter(lab.BIRD)
	router.Start(birdForThree)
	r.Apply(bgpEverything)
	began := r.begin()
	_, assigned := r.progress.WaitAssigned()
	r.batch.Wait("every node's routes to reach the router", func() int { return router.Paths() / len(r.Nodes) })
	routed := time.Now()
	r.note("start, to all assigned", "", "%.1f s", assigned.Sub(began).Seconds())
	r.note("last assignment, to every node's routes at the router", "2 s", "%.2f s", routed.Sub(assigned).Seconds())
	if r.goals.size <= 1000 {
		r.settleAndCount(began)
		return
	}
	// A status object and an Event for each Service and node take the API server many minutes more.
	m := r.memory(r.b)
	r.note("resident memory by then, controller / largest speaker", "", "%.0f / %.0f MiB", m.controller, m.speaker)
}
