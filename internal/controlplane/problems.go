package controlplane

import (
	"fmt"
	"os"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The reasons for a member's problems, besides those of the election and of nftables.
const (
	// HellosBlocked means that the machine's firewall stops the member's hellos.
	HellosBlocked reason.Reason = "HellosBlocked"
	// MemberIgnored means that a hello has another member's name, MAC or address, or that there are too many members.
	MemberIgnored reason.Reason = "MemberIgnored"
	// ServerUnreachable means that a member finds its API server ready, and this one cannot connect to it.
	ServerUnreachable reason.Reason = "ServerUnreachable"
	// TokenUnusable means that the token file cannot be read, or that the server does not take its token.
	TokenUnusable reason.Reason = "TokenUnusable"
)

const (
	// A problem that events reveal holds for this many ticks after the last.
	ticksUntilResolved = 6
	// Members' findings about a server differ for a moment at each change. This many ticks are no moment.
	ticksUntilDisagreed = 10
)

// passingProblem is a problem that events reveal.
type passingProblem struct {
	reason.Why
	ticksLeft int
}

func hellosBlocked(link string) reason.Why {
	return reason.Why{
		Reason: HellosBlocked,
		Detail: "this machine's firewall stops the member's hellos, so failover is slow and resets no watch",
		Fix:    fmt.Sprintf("allow outgoing UDP to the ports %d and %d on %s", helloPort, report.Port, link),
	}
}

func notAdmitted(h hello) reason.Why {
	return reason.Why{
		Reason: MemberIgnored,
		Detail: fmt.Sprintf("the hello of %q at %s is ignored: another member has its name, MAC or address, "+
			"or there are %d members already", h.Name, h.Own.Addr(), report.MaxMembers),
		Fix: "give each machine a --node-name, a MAC and an address of its own",
	}
}

// notePassing notes a problem that an event has revealed.
func (p *process) notePassing(why reason.Why) {
	i := slices.IndexFunc(p.passing, func(known passingProblem) bool { return known.Reason == why.Reason })
	if i < 0 {
		i, p.passing = len(p.passing), append(p.passing, passingProblem{Why: why})
	}
	p.passing[i].ticksLeft = ticksUntilResolved
}

func (p *process) findProblems() (found []reason.Why) {
	if p.linkError != nil {
		found = append(found, reason.Why{Reason: host.LinkUnavailable, Detail: p.linkError.Error()})
	}
	if why := p.rules.Unavailable(); why != nil {
		found = append(found, *why)
	}
	for _, c := range p.announcer.Status().Conflicts {
		found = append(found, reason.Why{
			Reason: election.AddressInUse,
			Detail: fmt.Sprintf("%s belongs to the host %s on %s, which is no member, so it is left to that host",
				c.Address, c.MAC, c.Link),
			Fix: "give --address a free address; " +
				"or, if kube-vip or keepalived holds it there, start a member there too",
		})
	}
	if m := p.find(func(m *member) bool { return m.disputed >= ticksUntilDisagreed }); m != nil {
		found = append(found, reason.Why{
			Reason: ServerUnreachable,
			Detail: fmt.Sprintf("member %q finds its API server ready, but this one cannot connect to it at %s",
				m.Name, m.Own.Addr()),
			Fix: fmt.Sprintf("open TCP port %d between the members, and give all the same --server-port",
				p.options.ServerPort),
		})
	}
	if file := p.options.TokenFile; file != "" && p.self.probed == report.Alive {
		why := reason.Why{
			Reason: TokenUnusable, Detail: "the API server does not take the token in " + file,
			Fix: "give --token-file a valid token, which needs no rights; until then readiness does not count",
		}
		if _, err := os.Stat(file); err != nil {
			why.Detail = err.Error()
		}
		found = append(found, why)
	}
	return found
}

// logProblems logs each problem when it begins and when it ends.
func (p *process) logProblems() {
	now := p.findProblems()
	p.passing = slices.DeleteFunc(p.passing, func(known passingProblem) bool { return known.ticksLeft == 0 })
	for i := range p.passing {
		p.passing[i].ticksLeft--
		now = append(now, p.passing[i].Why)
	}
	for _, why := range now {
		if !slices.Contains(p.problems, why) {
			p.log.Error(why.Message(), "reason", why.Reason)
		}
	}
	for _, why := range p.problems {
		if !slices.ContainsFunc(now, func(other reason.Why) bool { return other.Reason == why.Reason }) {
			p.log.Info("a problem no longer holds", "reason", why.Reason)
		}
	}
	p.problems = now
}

func (p *process) notes() (notes []v1alpha1.Note) {
	for _, why := range p.problems {
		notes = append(notes, why.Note())
	}
	return notes
}
