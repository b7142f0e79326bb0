package main

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

const memoryGoal = "0.8 times MetalLB's"

func costScenarios(s settings) []scenario {
	all := []scenario{
		{name: "idle/fairlead", alone: true, run: idleFairlead},
		{name: "idle/floor", alone: true, run: idleFloor},
		{name: "idle/cluster-ips", alone: true, run: clusterIPs},
		{name: "idle/fast", alone: true, run: func(b *bench) {
			c := fairlead(b, fastFailover)
			c.name = "fast failover"
			idle(b, c)
		}},
	}
	if s.metalLB != "" {
		all = append(all, scenario{name: "idle/metallb", alone: true, run: func(b *bench) {
			c := metalLB(b)
			idle(b, c)
			pinned(b, c)
		}})
	}
	return all
}

func idleFairlead(b *bench) {
	c := fairlead(b)
	idle(b, c)
	// A capture adds to the cost of sending a frame, so it comes afterwards.
	wire, began, period := c.LAN.Capture(), time.Now(), b.soak/20
	time.Sleep(period)
	within := func(t time.Time) bool { return t.After(began) && t.Before(began.Add(period)) }
	var leases, rest float64
	for _, r := range c.API.Requests() {
		switch {
		case !r.IsWrite() || !within(r.Time):
		case r.Resource == "leases":
			leases++
		default:
			rest++
		}
	}
	frames := len(wire.Frames(func(f lab.Frame) bool { return within(f.Time) }))
	b.note("Idle: Fairlead's API writes", "", 1, "%.0f a minute to Leases, %.0f others",
		leases/period.Minutes(), rest/period.Minutes())
	b.note("Idle: ARP, NDP and ICMP on Fairlead's LAN", "130", 1, "%.0f frames a second",
		float64(frames)/period.Seconds())
	wire.Stop()
	pinned(b, c)
}

// idle measures a contender that has ten Services and nothing to do.
func idle(b *bench, c *contender) {
	const services = 10
	for i := range services - 1 {
		c.Owner(c.Service(fmt.Sprint("web", i)))
	}
	time.Sleep(b.soak / 30) // for the repeats of the first announcements to die down
	processes := []*lab.Process{c.controller}
	for _, node := range c.Nodes {
		processes = append(processes, c.daemons[node])
	}
	before := make([]usage, len(processes))
	for i, p := range processes {
		before[i] = usageOf(b, p)
	}
	began := time.Now()
	time.Sleep(b.soak / 10)
	period := time.Since(began)
	var memory, cpu []float64
	for i, p := range processes {
		after := usageOf(b, p)
		memory, cpu = append(memory, after.mebibytes), append(cpu, 100*float64(after.cpu-before[i].cpu)/float64(period))
	}
	figure := fmt.Sprintf("Idle with %d Services on %d nodes: %s's ", services, len(c.Nodes), c.name)
	b.note(figure+"controller", c.goal(memoryGoal), 1, "%.0f MiB, %.2f%% of a core", memory[0], cpu[0])
	b.note(figure+"busiest speaker", c.goal(memoryGoal+", twice its CPU"), 1,
		"%.0f MiB, %.2f%% of a core", slices.Max(memory[1:]), slices.Max(cpu[1:]))
}

// wakeArgument makes this program do nothing but wake up as often as a speaker probes.
const wakeArgument = "only-wake"

func onlyWake() {
	for ticker := time.NewTicker(election.DefaultOptions().ProbeInterval); ; {
		<-ticker.C
	}
}

// idleFloor measures what the machine and Go's runtime charge for the wake-ups alone.
func idleFloor(b *bench) {
	self, err := os.Executable()
	if err != nil {
		b.Fatalf("%v", err)
	}
	p := fairlead(b).Control.Process("floor", self, wakeArgument)
	p.Start()
	time.Sleep(b.soak / 30)
	before, period := usageOf(b, p), b.soak/10
	time.Sleep(period)
	b.note("Idle: floor, a Go program that only wakes up for each round of probes", "", 1, "%.2f%% of a core",
		100*float64(usageOf(b, p).cpu-before.cpu)/float64(period))
}

// pinned times a Service from before the request that creates it, its EndpointSlice following, to the first answer for
// the address that it asks for.
func pinned(b *bench, c *contender) {
	var took samples
	for run := range min(b.runs, 30) {
		addr := netip.AddrFrom4([4]byte{10, 77, 0, byte(220 + run)})
		answered := c.LAN.AwaitAnswer(addr)
		began := time.Now()
		c.Service(fmt.Sprint("pinned", run), lab.IPv4Only(), lab.Pinned(addr.String()))
		took.add(answered().Sub(began))
		time.Sleep(c.cycle / 2)
	}
	b.times("Pinned Service created, to its first ARP answer: "+c.name, c.goal("median 200 ms"), took)
}

// clusterIPs measures what Services cost that are not LoadBalancers.
func clusterIPs(b *bench) {
	const count = 5000
	c := fairlead(b, lab.NoKubeProxy())
	before := c.memory(b)
	c.Batch("inner", corev1.ServiceTypeClusterIP, count)
	after := c.memory(b)
	b.note(fmt.Sprintf("%d ClusterIP Services and their EndpointSlices more: Fairlead's controller / largest speaker",
		count), "next to nothing", 1,
		"%+.1f / %+.1f MiB", after.controller-before.controller, after.speaker-before.speaker)
}

// memory is resident memory in MiB.
type memory struct{ controller, speaker float64 }

func (c *contender) memory(b *bench) memory {
	m := memory{controller: usageOf(b, c.controller).mebibytes}
	for _, daemon := range c.daemons {
		m.speaker = max(m.speaker, usageOf(b, daemon).mebibytes)
	}
	return m
}

// cpu is the time that all of the contender's processes have used.
func (c *contender) cpu(b *bench) time.Duration {
	sum := usageOf(b, c.controller).cpu
	for _, daemon := range c.daemons {
		sum += usageOf(b, daemon).cpu
	}
	return sum
}

type usage struct {
	cpu       time.Duration
	mebibytes float64 // resident
}

// Linux counts a process's time in hundredths of a second, on every architecture.
const clockTick = 10 * time.Millisecond

func usageOf(b *bench, p *lab.Process) usage {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil {
		b.Fatalf("%v", err)
	}
	// proc(5) numbers the fields from 1, and the second, the name, may have spaces.
	fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
	field := func(number int) (value int64) {
		if _, err := fmt.Sscan(fields[number-3], &value); err != nil {
			b.Fatalf("field %d of %q: %v", number, stat, err)
		}
		return value
	}
	const userTime, systemTime, residentPages = 14, 15, 24
	return usage{
		cpu:       time.Duration(field(userTime)+field(systemTime)) * clockTick,
		mebibytes: float64(field(residentPages)*int64(os.Getpagesize())) / (1 << 20),
	}
}
