// Package announce draws addresses to this machine. It drives the layer 2 election, the wire, BGP and nftables, one
// event at a time: nodes and a plan for each address go in, and outcomes come out. Where the plans come from is the
// business of a Role, so it needs no API server. The decisions are those of the packages election, handover and bgp.
package announce

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
)

const (
	// refreshInterval is the time between calls of Role.Refresh. It bounds the writes that a rival writer can cause.
	refreshInterval = 500 * time.Millisecond
	// A refresh waits this long for a wake-up that is coming anyway, which is longer than a round of probes.
	refreshSlack = 100 * time.Millisecond
	// A pass over all addresses plans for workSlice and then rests, so that probes keep their pace and answers find a
	// free core.
	workSlice, workRest = 250 * time.Microsecond, time.Millisecond
)

// Role supplies an Announcer's plans and takes its outcomes. Its methods run within the Announcer's events, one at a
// time, so they may call any of the Announcer's but Do and Run, and must not block.
type Role interface {
	// Plan returns what is wanted for an address. If it is not wanted, the Announcer withdraws and forgets it.
	Plan(netip.Addr) (plan Plan, wanted bool)
	// Report follows every event, once the election has started.
	Report(Outcomes)
	// HostChanged says that Self is different, which calls for SetNodes.
	HostChanged()
	// Refresh is called about twice a second.
	Refresh()
	// Ready is called once, when every address has had a plan and this node has taken back those that are its own.
	Ready()
}

// Outcomes are what has happened since the last Report.
type Outcomes struct {
	// Changes are the addresses that this node has gained or lost on layer 2, in order.
	Changes []election.Change
	// Displaced are other nodes' records of addresses that this node owns. The Role should delete them.
	Displaced []election.Displacement
	// Sessions is true if Status has news of a BGP session.
	Sessions bool
}

// Announcer is one node's part in announcing addresses. Once it runs, only Do may be called outside an event.
type Announcer struct {
	options election.Options
	log     *slog.Logger
	devices Devices
	role    Role
	calls   chan func()

	// mu is held through each event. It guards all that follows, and the Role's state.
	mu        sync.Mutex
	refreshAt time.Time

	network
	// machine is nil until the other nodes can know this one's links.
	machine *election.Machine
	// health is nil unless the Role has it judged. dead has the nodes whose kernels have stopped answering.
	health *health.Monitor
	dead   map[string]time.Time

	// handOverStatus is as of the last refresh.
	handOverStatus handover.Status

	addresses map[netip.Addr]*address
	// pending are the addresses whose plans are out of date.
	pending   map[netip.Addr]struct{}
	outcomes  Outcomes
	failovers failovers
	// plannedAt is when every address had had its first plan. ready is true once the election has settled too.
	plannedAt         time.Time
	bgpStarted, ready bool
}

// New returns an Announcer that does nothing until it is Run.
func New(options election.Options, log *slog.Logger, devices Devices) *Announcer {
	return &Announcer{
		options: options, log: log, devices: devices, calls: make(chan func()), failovers: newFailovers(),
		addresses: map[netip.Addr]*address{}, pending: map[netip.Addr]struct{}{},
		handOverStatus: devices.Table.HandOver(),
	}
}

// Run serves a Role. It returns when the context ends, or if the host's interfaces cannot be watched. The wire goes on
// answering until the Devices are closed.
func (a *Announcer) Run(ctx context.Context, role Role) error {
	a.role = role
	group, ctx := errgroup.WithContext(ctx)
	for _, task := range a.devices.Tasks {
		group.Go(func() error { return task(ctx) })
	}
	select {
	case a.interfaces = <-a.devices.Interfaces:
		a.refreshAt = time.Now().Add(refreshInterval)
		a.devices.Alarm.Set(a.refreshAt)
		// Nearly all events are rounds of probes. They run on the thread that the alarm wakes, and so wake no other.
		group.Go(func() error { return a.devices.Alarm.Run(ctx, func() { a.handle(func() {}) }) })
		group.Go(func() error { a.receive(ctx); return nil })
	case <-ctx.Done():
	}
	return group.Wait()
}

// StopAnswering ends the answers to ARP and NDP, while a Run that is ending may still be busy with the routers.
func (a *Announcer) StopAnswering() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.devices.Close()
}

// Do has a function run as an event, and returns as soon as its turn is next or the context has ended. It is how a
// Role's own events get in.
func (a *Announcer) Do(ctx context.Context, call func()) {
	select {
	case a.calls <- call:
	case <-ctx.Done():
	}
}

// receive handles all events but the alarm.
func (a *Announcer) receive(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case call := <-a.calls:
			a.handle(call)
		case interfaces := <-a.devices.Interfaces:
			a.handle(func() { a.setInterfaces(interfaces) })
		case <-a.devices.Wire.Arrived():
			a.handle(func() { a.hear(a.devices.Wire.Frames()) })
		case result := <-a.devices.Prober.Results():
			a.handle(func() { a.takeResult(result) })
		case look := <-a.devices.Prober.Hosts():
			a.handle(func() { a.health.SetHost(time.Now(), look) })
		case <-a.devices.Advertiser.Changed():
			a.handle(func() { a.outcomes.Sessions = true })
		}
	}
}

// handle runs one event and all that follows from it, and sets the alarm.
func (a *Announcer) handle(event func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	event()
	if now := time.Now(); !now.Before(a.refreshAt) {
		a.refreshAt = now.Add(refreshInterval)
		a.refresh()
	}
	next := a.step()
	if next.IsZero() || next.After(a.refreshAt.Add(refreshSlack)) {
		next = a.refreshAt
	}
	a.devices.Alarm.Set(next)
}

// step does what the last event calls for, and returns when there is more to do.
func (a *Announcer) step() time.Time {
	if a.machine == nil {
		a.devices.Wire.Frames() // they would be stale by the time that the election starts
		return time.Time{}
	}
	a.planPending(time.Now().Add(workSlice))
	// Replies that have arrived must count before probes are judged.
	a.hear(a.devices.Wire.Echoes())
	a.hear(a.devices.Wire.Frames())
	a.act(a.machine.Tick(time.Now()))
	outcomes := a.outcomes
	a.outcomes = Outcomes{}
	a.role.Report(outcomes)
	if len(a.pending) > 0 {
		return time.Now().Add(workRest)
	}
	if a.plannedAt.IsZero() {
		a.plannedAt = time.Now()
		a.refreshHealth()
	}
	if !a.bgpStarted && !a.awaitsRules() {
		a.bgpStarted = true
		a.devices.Table.Await()
		a.devices.Advertiser.Start()
	}
	if !a.ready && a.machine.Settled() {
		a.ready = true
		a.devices.Table.Prune()
		a.role.Ready()
	}
	return a.machine.Wake()
}

func (a *Announcer) hear(frames []layer2.Heard) {
	if a.machine == nil {
		return
	}
	for _, h := range frames {
		a.machine.Hear(time.Now(), h.Link, h.Frame)
	}
}

// act carries out the election's decisions, those for the wire first.
func (a *Announcer) act(actions election.Actions) {
	a.handOver(actions)
	for _, e := range actions.Entries {
		a.devices.Wire.Set(e.Address, e.Link, e.MAC, e.Further)
	}
	for _, t := range actions.Send {
		a.devices.Wire.Send(t.Link, t.Frame)
	}
	a.noteDeaths(actions)
	for _, change := range actions.Changes {
		a.noteOwnership(change)
	}
	for _, t := range actions.Transitions {
		a.log.Debug("changed state", "address", t.Address, "from", t.From, "to", t.To)
	}
	a.outcomes.Displaced = append(a.outcomes.Displaced, actions.Displaced...)
}

// refresh does what no event calls for: it tries failed links again, and looks at whether hand-over works.
func (a *Announcer) refresh() {
	a.refreshHealth()
	handOverChanged := a.refreshHandOver()
	if (len(a.linkErrors) > 0 && a.refreshLinks()) || handOverChanged {
		a.role.HostChanged()
	}
	if len(a.pending) == 0 {
		// A map that once held every address would stay that large, and that slow to walk.
		a.pending = map[netip.Addr]struct{}{}
	}
	a.role.Refresh()
}
