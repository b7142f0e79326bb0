package announce_test

import (
	"log/slog"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairlead-lb/fairlead/internal/announce"
	"github.com/fairlead-lb/fairlead/internal/announce/announcetest"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var web = netip.MustParseAddr("10.77.0.200")

// rig is a whole Role, for the node birch alone. Its plans are the test's.
type rig struct {
	*announcetest.Host
	announcer *announce.Announcer
	plans     map[netip.Addr]announce.Plan
}

func (r *rig) Plan(addr netip.Addr) (announce.Plan, bool) {
	plan, wanted := r.plans[addr]
	return plan, wanted
}

func (r *rig) Report(outcomes announce.Outcomes) {
	for _, change := range outcomes.Changes {
		r.Note("%s %s %s", change.Why.Reason, change.Address, change.Link)
	}
}

func (r *rig) HostChanged() {
	r.announcer.SetNodes([]*view.Node{{Name: "birch", Lease: view.LeaseHeld, Speaker: new(r.announcer.Self())}})
}

func (r *rig) Refresh() {}
func (r *rig) Ready()   { r.Note("ready") }

// do runs a function as an event, and lets it settle.
func (r *rig) do(call func()) {
	r.Unlock()
	r.announcer.Do(r.Context(), call)
	r.Lock()
	r.Pass(10 * time.Second)
}

func (r *rig) plan(plan announce.Plan) {
	r.Journal = nil
	r.do(func() {
		r.plans[web] = plan
		r.announcer.Replan(web)
		r.announcer.ChooseLinks(func(all []host.Interface) []host.Interface { return all })
		r.HostChanged()
	})
}

func withRig(t *testing.T, story func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Host: announcetest.NewHost(t), plans: map[netip.Addr]announce.Plan{}}
		options := election.DefaultOptions()
		options.Node = "birch"
		r.announcer = announce.New(options, slog.New(slog.DiscardHandler), r.Devices())
		go func() { _ = r.announcer.Run(t.Context(), r) }() // only a task can fail, and the fakes have none
		r.Boot()
		story(r)
	})
}

func elected() announce.Plan {
	candidates := []placement.Candidate{{Node: "birch", Link: "eth0"}}
	return announce.Plan{Layer2: &election.Plan{HashKey: web, Candidates: candidates}}
}

func TestAddressIsServedWithNoAPIServer(t *testing.T) {
	withRig(t, func(r *rig) {
		r.plan(elected())
		r.Did("answer 10.77.0.200", "announce 10.77.0.200", "Vacant 10.77.0.200 eth0", "ready")
		if _, answersPing := r.Announced[web]; !answersPing {
			r.Error("the address does not answer like a host")
		}
		r.do(func() {
			delete(r.plans, web)
			r.announcer.Replan(web)
		})
		r.Did("forget 10.77.0.200", "Withdrawn 10.77.0.200")
		if len(r.Announced) > 0 {
			r.Errorf("the rules keep %v", r.Announced)
		}
	})
}

func TestAddressThatTheKernelAnswersForIsOwnedWithoutAnElection(t *testing.T) {
	withRig(t, func(r *rig) {
		r.plan(elected())
		r.plan(announce.Plan{Carried: "eth0", OnInterface: true})
		r.Did("forget 10.77.0.200", "Withdrawn 10.77.0.200")
		r.DidNot("announce")
		r.do(func() {
			if owned := r.announcer.Status().Owned["eth0"]; r.announcer.Link(web) != "eth0" || len(owned) != 1 {
				r.Errorf("it is answered on %q, and eth0 has %v", r.announcer.Link(web), owned)
			}
		})
		r.plan(elected())
		r.Did("answer 10.77.0.200", "Vacant 10.77.0.200 eth0")
	})
}

func TestImportsNoKubernetesClient(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(listed), "/internal/layer2\n") {
		t.Fatalf("go list: %v: %s", err, listed)
	}
	for path := range strings.Lines(string(listed)) {
		if strings.HasPrefix(path, "k8s.io/client-go") || strings.Contains(path, "/internal/kube") {
			t.Errorf("announce depends on %s", path)
		}
	}
}
