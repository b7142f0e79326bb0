package controlplane

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Time is counted here in ticks of half a second, so that a member that was stalled accuses nobody.
const (
	// A member is silent once it has missed two hellos in a row.
	ticksUntilSilent = 3
	// Others answer for a silent member this long, while its server does. The rules that it left last longer.
	ticksUntilAbsent = 5 * 120
	// A silent member is forgotten after this long, and much sooner if its server has never answered.
	ticksUntilForgotten, ticksUntilUnconfirmedForgotten = 10 * 120, 20
	// A server that was ready keeps its rank until another has been ready, and it has not, for 3 s. When etcd loses its
	// quorum, all servers fail within that time.
	ticksUntilUnready = 7
)

// rank orders the members for the election. Lower is better, and none is left out.
type rank int

const (
	rankOnInterface rank = iota // its kernel answers for the address anyway
	rankServing
	rankUnready
	rankDown
)

// member is what this process knows of a member, itself included.
type member struct {
	// hello is its last.
	hello
	// silence counts the ticks since then.
	silence int
	// away is true from when it stops or falls silent until it runs again.
	away bool
	// failed is true from when an election finds its machine dead until there is a sign of life.
	failed bool

	// probed is what this process's own last probe of its server found.
	probed report.Health
	// confirmed is true once its server has answered such a probe. Any host can send a hello.
	confirmed bool
	probe     *probe

	// rank is by its server alone. outdone counts the ticks for which another has been ready and this one has not.
	rank    rank
	outdone int
	// abandoned counts the ticks for which the connections to its server have had cause to go elsewhere.
	abandoned int
	// disputed counts the ticks for which it has called its server ready, and the probes have found it down.
	disputed int
	clients  clientSet
}

func (m *member) silent() bool { return m.silence >= ticksUntilSilent }

// dead reports whether nothing is to be expected of the member's machine.
func (m *member) dead() bool { return m.silent() && (m.failed || m.probed == report.Down) }

// health is that of its server. A hello's word counts only until a probe has ended, or where that cannot tell.
func (m *member) health() report.Health {
	switch {
	case m.dead():
		return report.Down
	case m.Server != report.Unknown && (m.probed == report.Unknown || m.probed == report.Alive):
		return m.Server
	case m.probed == report.Unready && !m.silent() && (m.Server == report.Ready || m.Server == report.Alive):
		// The probe may have timed out because this machine is busy, as it is while it boots.
		return m.Server
	}
	return m.probed
}

func (m *member) serves() bool { return m.health() == report.Ready || m.health() == report.Alive }

func (m *member) setProbed(health report.Health) {
	m.probed = health
	if health == report.Ready || health == report.Alive {
		m.failed = false
	}
	if !m.confirmed && health != report.Down {
		// Its rank was only presumed.
		m.confirmed, m.rank = true, rankDown
	}
	m.rerank()
}

func (m *member) rerank() {
	switch {
	case m.serves(), m.health() == report.Unknown && !m.confirmed:
		// A member that has just been heard may be the holder, and must not lose the address before it is probed.
		m.rank = rankServing
	case m.health() != report.Unready:
		m.rank = rankDown
	case m.rank != rankServing || m.outdone >= ticksUntilUnready:
		m.rank = rankUnready
	}
}

func (m *member) tier() rank {
	if m.OnInterface && !m.silent() && (m.confirmed || m.probed == report.Unknown) {
		return rankOnInterface
	}
	return m.rank
}

// lease puts the member's state in the election's terms. While it is LeaseStopping, others stand in for the member.
func (m *member) lease() view.LeaseState {
	switch {
	case m.dead() || m.silence >= ticksUntilAbsent:
		return view.LeaseGone
	case m.away:
		return view.LeaseStopping
	}
	return view.LeaseHeld
}

// roster is the members that this process knows. It does no I/O.
type roster struct {
	self *member
	// others are in the order of their names.
	others []*member
	// lastHolder is the other member that was last known to hold the address.
	lastHolder *member
}

func newRoster(own hello) *roster {
	return &roster{self: &member{hello: own, probed: report.Unknown, confirmed: true, rank: rankDown}}
}

func (r *roster) all() []*member { return append([]*member{r.self}, r.others...) }

func (r *roster) find(matches func(*member) bool) *member {
	if i := slices.IndexFunc(r.others, matches); i >= 0 {
		return r.others[i]
	}
	return nil
}

// admit adds the sender of a hello, or returns nil. A member that is heard keeps its name, MAC and address; and when
// there is no room, one that has been confirmed keeps its place.
func (r *roster) admit(h hello) *member {
	clashes := func(m *member) bool { return m.sharesIdentity(h) }
	if clashes(r.self) || r.find(func(m *member) bool { return clashes(m) && !m.away }) != nil {
		return nil
	}
	r.remove(clashes)
	if len(r.others) == report.MaxMembers-1 {
		spare := r.find(func(m *member) bool { return m.dead() || (!m.confirmed && m.probed == report.Down) })
		if spare == nil {
			return nil
		}
		r.remove(func(m *member) bool { return m == spare })
	}
	m := &member{hello: h, probed: report.Unknown, rank: rankDown}
	r.others = append(r.others, m)
	slices.SortFunc(r.others, func(a, b *member) int { return cmp.Compare(a.Name, b.Name) })
	return m
}

func (r *roster) remove(matches func(*member) bool) {
	r.others = slices.DeleteFunc(r.others, func(m *member) bool {
		if !matches(m) {
			return false
		}
		m.probe.stop()
		if r.lastHolder == m {
			r.lastHolder = nil
		}
		return true
	})
}

// hear takes in a member's hello.
func (r *roster) hear(m *member, h hello) {
	if m.dead() {
		// What was found while it could not be reached is out of date.
		m.probed = report.Unknown
	}
	m.hello, m.silence, m.failed = h, 0, false
	m.away = h.Phase == stopping || (m.away && h.Phase == starting)
	m.rerank()
	if !m.confirmed {
		return
	}
	m.clients.add(h.Clients)
	if h.Holding {
		r.noteHolder(m)
	}
	r.noteFailed(h.Failed)
}

// noteHolder takes back the claims of the members that are in no state to do so themselves.
func (r *roster) noteHolder(holder *member) {
	for _, m := range r.others {
		m.Holding = m.Holding && (m == holder || !m.away)
	}
	if holder != r.self {
		r.lastHolder = holder
	}
}

func (r *roster) noteFailed(name string) {
	if m := r.find(func(m *member) bool { return m.Name == name }); m != nil {
		m.failed = true
		m.rerank()
	}
}

func (r *roster) tick() {
	for _, m := range r.others {
		m.silence++
		m.away = m.away || m.silent()
		m.disputed = countWhile(m.disputed, !m.away && m.Server == report.Ready && m.probed == report.Down)
	}
	r.remove(func(m *member) bool {
		return m.silence >= ticksUntilForgotten || (!m.confirmed && m.silence >= ticksUntilUnconfirmedForgotten)
	})
	served := slices.ContainsFunc(r.all(), func(m *member) bool { return m.confirmed && m.serves() })
	for _, m := range r.all() {
		m.outdone = countWhile(m.outdone, served && m.health() == report.Unready)
		m.rerank()
		demoted := served && m.rank > rankServing && m.health() != report.Unknown
		m.abandoned = countWhile(m.abandoned, m.dead() || demoted)
	}
}

func countWhile(count int, holds bool) int {
	if holds {
		return count + 1
	}
	return 0
}

// server returns the member whose server is to get new connections: this one, unless another ranks higher.
func (r *roster) server() *member {
	best := r.self
	for _, m := range r.others {
		if m.confirmed && (m.rank < best.rank || (m.rank == best.rank && best.silent() && !m.silent())) {
			best = m
		}
	}
	return best
}

// holder returns the member that holds the address, or nil.
func (r *roster) holder() *member {
	switch last := r.lastHolder; {
	case r.self.Holding:
		return r.self
	case last != nil && last.Holding && !last.dead():
		return last
	}
	return r.find(func(m *member) bool { return m.Holding && !m.silent() })
}

// former returns the member that is likeliest to know a connection that this one does not, or nil.
func (r *roster) former() *member {
	if m := r.find(func(m *member) bool { return m.confirmed && m.tier() == rankOnInterface }); m != nil {
		return m
	}
	switch last := r.lastHolder; {
	case last == nil:
		// This process has started since the last move.
		return r.find(func(m *member) bool { return m.confirmed && len(m.Clients) > 0 && !m.dead() })
	case last.dead():
		return nil
	default:
		return last
	}
}

// abandonedServers lists the servers whose connections are now to be reset. One that refuses connections is shutting
// down, or has closed them, so its requests get two seconds to end.
func (r *roster) abandonedServers() (servers []netip.Addr) {
	const afterShutdown, last = 5, 7
	for _, m := range r.all() {
		first := 1
		if m.health() == report.Down && !m.dead() {
			first = afterShutdown
		}
		if m.confirmed && m.abandoned >= first && m.abandoned <= last {
			servers = append(servers, m.Own.Addr())
		}
	}
	return servers
}

// report is what speakers publish, and metrics show.
func (r *roster) report() report.Report {
	rep := report.Report{Address: r.self.Address}
	if holder := r.holder(); holder != nil {
		rep.Holder = holder.Name
	}
	for _, m := range r.all() {
		rep.Members = append(rep.Members,
			report.Member{Name: m.Name, Address: m.Own.Addr(), Server: m.health(), Running: !m.away})
	}
	slices.SortFunc(rep.Members, func(a, b report.Member) int { return cmp.Compare(a.Name, b.Name) })
	return rep
}
