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
	r.self.setProbed(report.Down)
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
		m.Server = report.Unready
		m.setProbed(report.Unready)
		r.pass(2, r.cedar, r.elm)
	}
	r.pass(1000, r.cedar, r.elm)
	r.want(t, r.self, rankServing, rankServing, rankServing)
	if got := r.abandonedServers(); len(got) > 0 {
		t.Errorf("these are abandoned: %v", got)
	}
	r.elm.setProbed(report.Ready)
	r.pass(ticksUntilUnready-1, r.cedar, r.elm)
	r.want(t, r.self, rankServing, rankServing, rankServing)
	r.pass(1, r.cedar, r.elm)
	r.want(t, r.elm, rankUnready, rankUnready, rankServing)
}

func TestServerThatStartsGetsNoTrafficUntilItIsReady(t *testing.T) {
	r := newTrio()
	r.self.setProbed(report.Down)
	r.self.Server = report.Unready
	r.self.setProbed(report.Unready)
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

func TestProbesCountBeforeHellos(t *testing.T) {
	r := newTrio()
	forged := helloOf("cedar", 12)
	forged.Server, forged.Failed = report.Down, "elm"
	r.hear(r.cedar, forged)
	r.pass(2*ticksUntilUnready, r.cedar, r.elm)
	r.want(t, r.self, rankServing, rankServing, rankServing)
	// Where anonymous access is off, only the member itself can tell.
	r.cedar.setProbed(report.Alive)
	r.want(t, r.self, rankServing, rankDown, rankServing)
}

func TestForgedMembersGetNoTrafficAndDisplaceNoTrueOne(t *testing.T) {
	r := newTrio()
	r.self.setProbed(report.Down)
	for number := byte(50); number < 250; number++ {
		h := helloOf(fmt.Sprint("a", number), number)
		h.OnInterface, h.Holding = true, true
		m := r.admit(h)
		if r.hear(m, h); m.tier() != rankOnInterface || r.server() != r.cedar || r.former() != nil {
			t.Fatalf("until it is probed, a member must keep its rank and get no traffic: %+v", m)
		}
		if m.setProbed(report.Down); m.tier() != rankDown {
			t.Fatalf("a member that no probe has confirmed is believed: %+v", m)
		}
	}
	r.want(t, r.cedar, rankDown, rankServing, rankServing)
	if len(r.all()) != report.MaxMembers || !slices.Contains(r.others, r.elm) {
		t.Errorf("there are %d members", len(r.all()))
	}
	if r.pass(ticksUntilUnconfirmedForgotten, r.cedar, r.elm); len(r.others) != 2 {
		t.Errorf("%d members are left", len(r.others))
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

func TestBusyMemberDoesNotDemoteAServerThatItsOwnMemberFindsReady(t *testing.T) {
	r := newTrio()
	r.cedar.setProbed(report.Unready)
	r.pass(2*ticksUntilUnready, r.cedar, r.elm)
	r.want(t, r.self, rankServing, rankServing, rankServing)
	r.pass(ticksUntilSilent+ticksUntilUnready, r.elm)
	r.want(t, r.self, rankServing, rankUnready, rankServing)
}
