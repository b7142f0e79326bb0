package controlplane

import (
	"net/netip"
	"reflect"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/announce"
	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/netfilter"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// update brings the election and the rules into line with the members. The election starts once the others have had
// half a second to be heard, and this machine's server has been probed.
func (p *process) update() {
	if !p.announcer.Started() && (p.lan == nil || !p.listened || p.self.probed == report.Unknown) {
		return
	}
	p.translate()
	nodes, plan := p.election()
	if !reflect.DeepEqual(nodes, p.nodes) {
		p.announcer.SetNodes(nodes)
	}
	if !reflect.DeepEqual(plan, p.plan) {
		p.announcer.Replan(p.options.API.Addr())
	}
	p.nodes, p.plan = nodes, plan
}

// election describes the members as nodes, and ranks them.
func (p *process) election() ([]*view.Node, election.Plan) {
	nodes := []*view.Node{{Name: p.self.Name, Lease: view.LeaseHeld, Speaker: new(p.announcer.Self())}}
	plan := election.Plan{HashKey: p.options.API.Addr(), Strangers: election.DeferToStrangers}
	if p.lan == nil {
		return nodes, plan
	}
	for _, m := range p.all() {
		if m != p.self {
			speaker := &view.Speaker{Links: []view.Link{m.link(p.lan.name)}}
			nodes = append(nodes, &view.Node{Name: m.Name, Lease: m.lease(), Speaker: speaker})
		} else if p.rules.Unavailable() != nil && !m.OnInterface {
			continue
		}
		plan.Candidates = append(plan.Candidates,
			placement.Candidate{Node: m.Name, Link: p.lan.name, Tier: int(m.tier())})
		if m != p.self && m.Holding {
			// With one ID for good, the record makes two holders announce, and leaves their contest to the wire.
			plan.Records = append(plan.Records, election.Record{Node: m.Name, ID: "holding"})
		}
	}
	slices.SortStableFunc(plan.Candidates, func(a, b placement.Candidate) int { return a.Tier - b.Tier })
	return nodes, plan
}

// translate has every member translate the address, holder or not: otherwise a member's own connections would break
// when it gains the address. Only an address that is another host's is left alone.
func (p *process) translate() {
	if p.lan == nil || (!p.self.Running && !p.self.Holding) {
		return
	}
	if !p.self.Holding && len(p.announcer.Status().Conflicts) > 0 {
		p.rules.Set(netfilter.Targets{})
		return
	}
	to := netfilter.Targets{
		Link: p.lan.name, Self: p.self.Own.Addr(), Holder: p.self.Own.Addr(), OnInterface: p.self.OnInterface,
		Server: netip.AddrPortFrom(p.server().Own.Addr(), p.options.ServerPort),
	}
	if holder := p.holder(); holder != nil {
		to.Holder = holder.Own.Addr()
	}
	if former := p.former(); former != nil {
		to.Former = former.Own.Addr()
	}
	p.rules.Set(to)
}

// Plan returns the plan for the one address.
func (p *process) Plan(netip.Addr) (announce.Plan, bool) {
	return announce.Plan{Layer2: new(p.plan)}, true
}

// Report takes in the gain or the loss of the address.
func (p *process) Report(outcomes announce.Outcomes) {
	for _, change := range outcomes.Changes {
		p.self.Holding, p.self.Failed = change.Link != "", ""
		what := "no longer holding the address"
		if p.self.Holding {
			what = "holding the address"
			p.noteHolder(p.self)
			// Those that this machine opened over the LAN will find nobody there.
			p.untranslatedLost = true
		}
		if change.Why.Reason == election.OwnerUnreachable {
			p.self.Failed = change.From
			p.noteFailed(change.From)
		}
		p.log.Info(what, "address", change.Address, "reason", change.Why.Reason, "cause", change.Why.Message())
	}
	if len(outcomes.Changes) > 0 {
		p.sendHellos()
		p.update()
	}
}

// Ready notes that the member knows who holds the address.
func (p *process) Ready() {
	p.self.Running = true
	p.helloDue.Send()
	p.update()
	p.options.Monitor.MarkReady()
	p.log.Info("ready", "member", p.self.Name)
}

// Refresh is the tick.
func (p *process) Refresh() {
	p.options.Monitor.Beat()
	if p.lan == nil {
		// Sockets that could not be opened are tried again.
		p.announcer.ChooseLinks(p.chooseLink)
	}
	p.listened = true
	p.challenger.ticks++
	p.tick()
	if m := p.named(p.self.Failed); m == nil || !m.failed {
		p.self.Failed = ""
	}
	p.update()
	p.sendHellos()
	p.resetLostConnections()
	p.logProblems()
	p.sendReport()
}

// resetLostConnections has this member reset its own connections to servers that are given up, and has the holder
// reset those that went through a dead member.
func (p *process) resetLostConnections() {
	r := resets{servers: p.abandonedServers()}
	if p.untranslatedLost && !p.self.OnInterface {
		r.servers = append(r.servers, p.options.API.Addr())
	}
	p.untranslatedLost = false
	for _, m := range p.others {
		if m.dead() && p.self.Holding {
			r.clients = append(r.clients, m.clients.take()...)
		}
	}
	if len(r.servers) > 0 || len(r.clients) > 0 {
		select {
		case p.connections.requests <- r:
		default:
		}
	}
}

// sendReport tells this machine's speaker of the members. The holder tells all speakers, in case no member has one.
func (p *process) sendReport() {
	if p.lan == nil {
		return
	}
	plane := p.report()
	for _, why := range p.problems {
		plane.Problems = append(plane.Problems, why.Note())
	}
	datagram := report.Encode(plane)
	p.reporter.Send(datagram)
	if p.self.Holding {
		p.lan.broadcastReport(datagram)
	}
}

func (p *process) measure() monitor.Reading {
	plane, holding, problems := p.report(), p.self.Holding, p.problems
	return func(page *metrics.Page) {
		page.Add(metrics.ControlPlaneHolding, metrics.Bool(holding), plane.Address)
		for _, m := range plane.Members {
			page.Add(metrics.ControlPlaneMember, metrics.Bool(m.Running), plane.Address, m.Name)
		}
		for _, m := range plane.Members {
			page.Add(metrics.ControlPlaneServer, 1, plane.Address, m.Name, m.Server)
		}
		for _, why := range problems {
			page.Add(metrics.ControlPlaneProblem, 1, plane.Address, string(why.Reason))
		}
	}
}
