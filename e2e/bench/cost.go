package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func costScenarios(s settings) []scenario {
	all := []scenario{{name: "idle/fairlead", alone: true, run: idleFairlead}}
	if s.metalLB != "" {
		all = append(all, scenario{name: "idle/metallb", alone: true, run: func(b *bench) { idle(b, metalLB(b)) }})
	}
	return all
}

func idleFairlead(b *bench) {
	c := fairlead(b)
	wire := c.LAN.Capture()
	began, period := idle(b, c)
	within := func(t time.Time) bool { return t.After(began) && t.Before(began.Add(period)) }
	var leases, others float64
	for _, r := range c.API.Requests() {
		switch {
		case !r.IsWrite() || !within(r.Time):
		case r.Resource == "leases":
			leases++
		default:
			others++
		}
	}
	frames := len(wire.Frames(func(f lab.Frame) bool { return within(f.Time) }))
	b.note("Idle: Fairlead's API writes", "", 1, "%.0f a minute to Leases, %.0f others", leases/period.Minutes(), others/period.Minutes())
	b.note("Idle: ARP, NDP and ICMP on Fairlead's LAN", "", 1, "%.0f frames a second", float64(frames)/period.Seconds())
}

// idle measures a contender that has ten Services and nothing to do. It returns when, and for how long.
func idle(b *bench, c *contender) (began time.Time, period time.Duration) {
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
	began = time.Now()
	time.Sleep(b.soak / 10)
	period = time.Since(began)
	var memory, cpu []float64
	for i, p := range processes {
		after := usageOf(b, p)
		memory, cpu = append(memory, after.mebibytes), append(cpu, 100*float64(after.cpu-before[i].cpu)/float64(period))
	}
	figure := fmt.Sprintf("Idle with %d Services on %d nodes: %s's ", services, len(c.Nodes), c.name)
	b.note(figure+"controller", "", 1, "%.0f MiB, %.2f%% of a core", memory[0], cpu[0])
	b.note(figure+"busiest speaker", "", 1, "%.0f MiB, %.2f%% of a core", slices.Max(memory[1:]), slices.Max(cpu[1:]))
	return began, period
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
