package controlplane

import (
	"fmt"
	"slices"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// trio is birch's roster, with cedar and elm, and every server ready.
type trio struct {
	*roster
	cedar, elm *member
}

func newTrio() trio {
	r := trio{roster: newRoster(helloOf("birch", 11))}
	r.cedar, r.elm = r.admit(helloOf("cedar", 12)), r.admit(helloOf("elm", 13))
	for _, m := range r.all() {
		m.setProbed(report.Ready)
	}
	return r
}

// becomes has the member's own probe and this process's find the same.
func (m *member) becomes(health report.Health) {
	m.Server = health
	m.setProbed(health)
}

// pass ticks, while some members send hellos.
func (r trio) pass(ticks int, heard ...*member) {
	for range ticks {
		for _, m := range heard {
			r.hear(m, m.hello)
		}
		r.tick()
	}
}

func (r trio) want(t *testing.T, server *member, tiers ...rank) {
	t.Helper()
	got := []rank{r.self.tier(), r.cedar.tier(), r.elm.tier()}
	if !slices.Equal(got, tiers) || r.server() != server {
		t.Fatalf("the tiers are %v, and %s serves; want %v and %s", got, r.server().Name, tiers, server.Name)
	}
}

func TestServerThatIsDownLosesItsRankAtOnceAndItsConnectionsLater(t *testing.T) {
	r := newTrio()
	r.self.becomes(report.Down)
	r.want(t, r.cedar, rankDown, rankServing, rankServing)
	if r.pass(4, r.cedar, r.elm); len(r.abandonedServers()) > 0 {
		t.Error("its requests get no time to end")
	}
	if r.pass(1, r.cedar, r.elm); fmt.Sprint(r.abandonedServers()) != "[10.77.0.11]" {
		t.Errorf("these are abandoned: %v", r.abandonedServers())
	}
}

func TestUnreadyCountsOnlyWhileAnotherIsReady(t *testing.T) {
	r := newTrio()
	for _, m := range r.all() {
		m.becomes(report.Unready)
		r.pass(2, r.cedar, r.elm)
	}
	r.pass(1000, r.cedar, r.elm)
	r.want(t, r.self, rankServing, rankServing, rankServing)
	if got := r.abandonedServers(); len(got) > 0 {
		t.Errorf("these are abandoned: %v", got)
	}
	r.elm.becomes(report.Ready)
	r.pass(ticksUntilUnready-1, r.cedar, r.elm)
	r.want(t, r.self, rankServing, rankServing, rankServing)
	r.pass(1, r.cedar, r.elm)
	r.want(t, r.elm, rankUnready, rankUnready, rankServing)
}

func TestServerThatStartsGetsNoTrafficUntilItIsReady(t *testing.T) {
	r := newTrio()
	r.self.becomes(report.Down)
	r.self.becomes(report.Unready)
	r.want(t, r.cedar, rankUnready, rankServing, rankServing)
}

func TestSilentMemberIsStoodInForWhileItsServerAnswers(t *testing.T) {
	r := newTrio()
	r.cedar.Holding = true
	r.pass(1, r.cedar, r.elm)
	r.pass(ticksUntilAbsent-2, r.elm)
	if r.cedar.lease() != view.LeaseStopping || r.holder() != r.cedar || r.former() != r.cedar {
		t.Fatalf("cedar is %+v", r.cedar)
	}
	r.noteFailed("cedar")
	if r.cedar.lease() != view.LeaseGone || r.holder() != nil || r.former() != nil {
		t.Fatalf("cedar is dead, and is %+v", r.cedar)
	}
}

func TestMemberKnowsItsOwnServerBestUnlessItIsOutOfReach(t *testing.T) {
	const unknown, ready, alive, unready, down = report.Unknown, report.Ready, report.Alive, report.Unready, report.Down
	for _, test := range []struct{ says, probed, want, wantIfSilent report.Health }{
		{unknown, ready, ready, ready},
		{unready, ready, unready, ready},   // --health-url
		{unready, alive, unready, unready}, // --token-file
		{ready, unready, ready, unready},   // this machine is busy
		{ready, unknown, ready, ready},
		{ready, down, down, down},
	} {
		m := member{hello: hello{Server: test.says}, probed: test.probed}
		heard := m.health()
		if m.silence = ticksUntilSilent; heard != test.want || m.health() != test.wantIfSilent {
			t.Errorf("%+v: got %s, and %s if silent", test, heard, m.health())
		}
	}
}

func TestNewMemberKeepsTheAddressButGetsNoTrafficUntilItIsProbed(t *testing.T) {
	for _, says := range []report.Health{report.Unknown, report.Ready} {
		r, h := newRoster(helloOf("birch", 11)), helloOf("cedar", 12)
		r.self.becomes(report.Down)
		h.Server = says
		m := r.admit(h)
		if r.hear(m, h); m.tier() != rankServing || r.server() != r.self {
			t.Errorf("its tier is %d, and %s serves", m.tier(), r.server().Name)
		}
		if m.setProbed(report.Ready); r.server() != m {
			t.Error("its server is ready, and gets no traffic")
		}
	}
}

func TestOnlyTheDeadMakeWayInAFullRoster(t *testing.T) {
	r := newTrio()
	for number := byte(50); number < 250; number++ {
		r.admit(helloOf(fmt.Sprint("a", number), number))
	}
	if len(r.all()) != report.MaxMembers || !slices.Contains(r.others, r.elm) || !slices.Contains(r.others, r.cedar) {
		t.Fatalf("the members are %v", r.report())
	}
	r.elm.setProbed(report.Down)
	r.pass(ticksUntilSilent)
	if r.admit(helloOf("oak", 20)) == nil || slices.Contains(r.others, r.elm) || r.admit(helloOf("fir", 21)) != nil {
		t.Errorf("the members are %v", r.report())
	}
}

func TestNameIsTakenOverOnlyFromAMemberThatIsAway(t *testing.T) {
	r := newTrio()
	for _, h := range []hello{helloOf("cedar", 99), helloOf("oak", 12), helloOf("birch", 99)} {
		if r.admit(h) != nil {
			t.Errorf("%+v is admitted", h)
		}
	}
	r.pass(ticksUntilSilent, r.elm)
	if r.admit(helloOf("cedar", 99)) == nil || len(r.others) != 2 {
		t.Errorf("a rebuilt machine is not admitted in its old place: %v", r.report())
	}
}

func TestRestartedHolderLearnsWhoHadTheAddressBefore(t *testing.T) {
	atCedar := newRoster(helloOf("cedar", 12))
	for _, h := range []hello{helloOf("elm", 13), helloOf("birch", 11)} {
		h.Holding = true
		atCedar.hear(atCedar.admit(h), h)
	}
	r, fromCedar := newTrio(), atCedar.self.hello
	fromCedar.Clients = manyClients(1)
	r.hear(r.cedar, fromCedar)
	if r.noteHolder(r.self); r.former() != r.elm {
		t.Errorf("the connections through elm go to %+v", r.former())
	}
}
