package controlplane

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The reasons for a member's problems, besides those of the election and of nftables.
const (
	// MemberIgnored means that a hello has another member's name, MAC or address, or that there are too many members.
	MemberIgnored reason.Reason = "MemberIgnored"
	// ServerUnreachable means that a member finds its API server ready, and this one cannot connect to it.
	ServerUnreachable reason.Reason = "ServerUnreachable"
	// TokenUnusable means that the token file cannot be read, or that the server does not take its token.
	TokenUnusable reason.Reason = "TokenUnusable"
)

const (
	// A member that is ignored is a problem for this long after its last hello.
	ignoredLifetime = 3 * time.Second
	// Members' findings about a server differ for a moment at each change. This many ticks are no moment.
	ticksUntilDisagreed = 10
)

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
	if time.Since(p.ignoredAt) < ignoredLifetime {
		found = append(found, reason.Why{
			Reason: MemberIgnored,
			Detail: fmt.Sprintf("the member %q at %s is ignored: another has its name, MAC or address, "+
				"or there are %d members already", p.ignored.Name, p.ignored.Own.Addr(), report.MaxMembers),
			Fix: "give each machine a --node-name, a MAC and an address of its own",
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
