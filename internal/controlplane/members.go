package controlplane

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Time is counted here in ticks of half a second, so that a member that was stalled accuses nobody.
const (
	// A member is silent once it has missed two hellos in a row.
	ticksUntilSilent = 3
	// Others answer for a silent member this long, while its server does. The rules that it left last longer.
	ticksUntilAbsent = 5 * 120
	// A silent member is forgotten after this long.
	ticksUntilForgotten = 10 * 120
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
	// failed is true from when an election finds its machine dead until there is a sign of life.
	failed bool

	// probed is what this process's own last probe of its server found.
	probed report.Health
	probe  *probe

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

// away reports whether its process can take no part in the election.
func (m *member) away() bool { return !m.Running || m.silent() }

// dead reports whether nothing is to be expected of the member's machine.
func (m *member) dead() bool { return m.silent() && (m.failed || m.probed == report.Down) }

// health is that of its server. The member itself knows best, since only it has the token and --health-url. A probe
// from here counts if it cannot connect, or if the member says nothing.
func (m *member) health() report.Health {
	switch {
	case m.dead() || m.probed == report.Down:
		return report.Down
	case m.Server == report.Unknown, m.silent() && (m.probed == report.Ready || m.probed == report.Unready):
		return m.probed
	}
	return m.Server
}

func (m *member) serves() bool { return m.health() == report.Ready || m.health() == report.Alive }

func (m *member) setProbed(health report.Health) {
	m.probed = health
	if health == report.Ready || health == report.Alive {
		m.failed = false
	}
	m.rerank()
}

func (m *member) rerank() {
	switch {
	case m.serves():
		m.rank = rankServing
	case m.health() != report.Unready:
		m.rank = rankDown
	case m.rank != rankServing || m.outdone >= ticksUntilUnready:
		m.rank = rankUnready
	}
}

func (m *member) tier() rank {
	switch {
	case m.OnInterface && !m.silent():
		return rankOnInterface
	case m.health() == report.Unknown:
		// A member that has just started may be the holder, and must not lose the address before it is probed.
		return rankServing
	}
	return m.rank
}

// lease puts the member's state in the election's terms. While it is LeaseStopping, others stand in for the member.
func (m *member) lease() view.LeaseState {
	switch {
	case m.dead() || m.silence >= ticksUntilAbsent:
		return view.LeaseGone
	case m.away():
		return view.LeaseStopping
	}
	return view.LeaseHeld
}

// roster is the members that this process knows. It does no I/O.
type roster struct {
	self *member
	// others are in the order of their names.
	others []*member
	// lastHolder names the member that was last known to hold the address. self.Former names the one before.
	lastHolder string
}

func newRoster(own hello) *roster {
	return &roster{self: &member{hello: own, probed: report.Unknown, rank: rankDown}}
}

func (r *roster) all() []*member { return append([]*member{r.self}, r.others...) }

func (r *roster) find(matches func(*member) bool) *member {
	if i := slices.IndexFunc(r.others, matches); i >= 0 {
		return r.others[i]
	}
	return nil
}

func (r *roster) named(name string) *member {
	return r.find(func(m *member) bool { return m.Name == name })
}

// admit adds the sender of a hello, or returns nil. A member that runs keeps its name, MAC and address; and when there
// is no room, only the dead make way.
func (r *roster) admit(h hello) *member {
	clashes := func(m *member) bool { return m.sharesIdentity(h) }
	if clashes(r.self) || r.find(func(m *member) bool { return clashes(m) && !m.away() }) != nil {
		return nil
	}
	r.remove(clashes)
	if len(r.all()) == report.MaxMembers {
		r.remove((*member).dead)
	}
	if len(r.all()) == report.MaxMembers {
		return nil
	}
	m := &member{hello: h, probed: report.Unknown, rank: rankDown}
	r.others = append(r.others, m)
	slices.SortFunc(r.others, byName)
	return m
}

func (r *roster) remove(matches func(*member) bool) {
	r.others = slices.DeleteFunc(r.others, func(m *member) bool {
		if matches(m) {
			m.probe.stop()
		}
		return matches(m)
	})
}

// hear takes in a member's hello.
func (r *roster) hear(m *member, h hello) {
	if m.dead() {
		// What was found while it could not be reached is out of date.
		m.probed = report.Unknown
	}
	m.hello, m.silence, m.failed = h, 0, false
	m.rerank()
	m.clients.add(h.Clients)
	r.self.Former = cmp.Or(r.self.Former, h.Former)
	if h.Holding {
		r.noteHolder(m)
	}
	r.noteFailed(h.Failed)
}

// noteHolder takes back the claims of the members that are in no state to do so themselves.
func (r *roster) noteHolder(holder *member) {
	for _, m := range r.others {
		m.Holding = m.Holding && (m == holder || !m.away())
	}
	if holder.Name != r.lastHolder {
		r.self.Former, r.lastHolder = cmp.Or(r.lastHolder, r.self.Former), holder.Name
	}
}

func (r *roster) noteFailed(name string) {
	if m := r.named(name); m != nil {
		m.failed = true
		m.rerank()
	}
}

func (r *roster) tick() {
	for _, m := range r.others {
		m.silence++
		m.disputed = countWhile(m.disputed, !m.away() && m.Server == report.Ready && m.probed == report.Down)
	}
	r.remove(func(m *member) bool { return m.silence >= ticksUntilForgotten })
	served := slices.ContainsFunc(r.all(), (*member).serves)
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

// server returns the member whose server is to get new connections: this one, unless another ranks higher and
// has been probed from here.
func (r *roster) server() *member {
	best := r.self
	for _, m := range r.others {
		better := m.rank < best.rank || (m.rank == best.rank && best.silent() && !m.silent())
		if better && m.probed != report.Unknown {
			best = m
		}
	}
	return best
}

// holder returns the member that holds the address, or nil.
func (r *roster) holder() *member {
	switch last := r.named(r.lastHolder); {
	case r.self.Holding:
		return r.self
	case last != nil && last.Holding && !last.dead():
		return last
	}
	return r.find(func(m *member) bool { return m.Holding && !m.silent() })
}

// former returns the member that is likeliest to know a connection that this one does not, or nil.
func (r *roster) former() *member {
	if m := r.find(func(m *member) bool { return m.tier() == rankOnInterface }); m != nil {
		return m
	}
	if m := cmp.Or(r.named(r.lastHolder), r.named(r.self.Former)); m != nil && !m.dead() {
		return m
	}
	return nil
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
		if m.abandoned >= first && m.abandoned <= last {
			servers = append(servers, m.Own.Addr())
		}
	}
	return servers
}

// report is what speakers publish, and metrics show.
func (r *roster) report() v1alpha1.ControlPlane {
	plane := v1alpha1.ControlPlane{Address: r.self.Address.String()}
	if holder := r.holder(); holder != nil {
		plane.Holder = holder.Name
	}
	for _, m := range slices.SortedFunc(slices.Values(r.all()), byName) {
		plane.Members = append(plane.Members, v1alpha1.ControlPlaneMember{
			Name: m.Name, Address: m.Own.Addr().String(), Server: string(m.health()), Running: !m.away(),
		})
	}
	return plane
}

func byName(a, b *member) int { return cmp.Compare(a.Name, b.Name) }
