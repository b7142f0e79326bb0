package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestRenumberingAllGivesEachServiceAnAddressOfItsOwn(t *testing.T) {
	c := newCluster(t, slices.Concat(
		announced("a", "10.0.0.200"), announced("b", "10.0.0.201"), announced("c", "10.0.0.202"),
		announced("fine", "10.0.0.100"), []string{pool("10.0.0.100-10.0.0.102")})...)
	s := c.read()
	plans := s.PlanRenumberings("")
	var got []string
	for _, plan := range plans.Services {
		got = append(got, fmt.Sprint(plan.Name, plan.Moves))
	}
	if want := []string{"a[{10.0.0.200 10.0.0.101}]", "b[{10.0.0.201 10.0.0.102}]"}; !slices.Equal(got, want) {
		t.Errorf("it plans %q, want %q", got, want)
	}
	if len(plans.Refused) != 1 || !strings.Contains(plans.Refused[0].Message, "default/c keeps 10.0.0.202") {
		t.Errorf("it refuses %+v", plans.Refused)
	}
	if other := s.PlanRenumberings("shop"); len(other.Services)+len(other.Refused) > 0 {
		t.Errorf("for another namespace it plans %+v", other)
	}
}

func TestRenumberingOntoALeaseIsPlannedWithNoAddress(t *testing.T) {
	c := newCluster(t, append(announced("web", "10.0.0.200"), pool("dhcp"))...)
	plans := c.read().PlanRenumberings("")
	if len(plans.Services) != 1 || plans.Services[0].Request() != "10.0.0.200" ||
		plans.Services[0].Moves[0].To.IsValid() {
		t.Errorf("it plans %+v", plans)
	}
}

func TestMoveHasArrivedOnceTheOldOwnerHasLetGo(t *testing.T) {
	c := newCluster(t, announced("web", "10.0.0.200")...)
	plan, err := c.read().PlanMove(t.Context(), view.Key{Namespace: "default", Name: "web"}, "")
	if err != nil || plan.Moves[0].To != "cedar" {
		t.Fatalf("it plans %+v: %v", plan, err)
	}
	c.apply(answeredBy("cedar", "web", "10.0.0.200"))
	if c.read().Arrived(plan.Moves[0]) {
		t.Error("it has arrived while both nodes answer")
	}
	c.delete(answeredBy("birch", "web", "10.0.0.200"))
	if !c.read().Arrived(plan.Moves[0]) {
		t.Error("it has not arrived though only cedar answers")
	}
}
