package ipam

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestExternalIPs(t *testing.T) {
	closed := newPool("lan", "10.0.0.1-10.0.0.3", allocation(config.Allocation{Namespaces: []string{"default"}}))
	user := newService("user", unmanaged, externalIPs("10.0.0.1"))
	testAllocations(t, map[string]allocationCase{
		"are not chosen":       {pools{lan}, services{user, newService("a")}, "a=10.0.0.2 user="},
		"are given on request": {pools{lan}, services{user, newService("a", pinned("10.0.0.1"))}, "a=10.0.0.1 user="},
		"take nothing away": {
			pools{lan}, services{user, newService("a", holding("lan", "10.0.0.1"))}, "a=10.0.0.1 user=",
		},
		"go to their own Service": {
			pools{lan}, services{newService("b"), newService("a", externalIPs("10.0.9.9", "10.0.0.3"))},
			"a=10.0.0.3 b=10.0.0.1",
		},
		"or else it is warned": {pools{lan}, services{
			newService("a", externalIPs("10.0.0.3"), holding("lan", "10.0.0.1")),
			newService("b", externalIPs("10.0.0.1")),
		}, "a=10.0.0.1!ExternalIPNotHeld b=10.0.0.2!ExternalIPNotHeld"},
		"reserve nothing in a pool that is closed to them": {pools{closed}, services{
			newService("user", unmanaged, externalIPs("10.0.0.1"), inNamespace("other")), newService("a"),
		}, "a=10.0.0.1 user="},
	})

	c := newCluster(newPool("lan", "10.0.0.1/32"))
	c.apply(user, newService("a"))
	c.mustSay(t, "a", "10.0.0.1 is in the externalIPs of Service default/user")
	c.apply(newService("user", unmanaged))
	c.mustBe(t, "a=10.0.0.1 user=")
}

func TestOnePinnedFamilyOfTwo(t *testing.T) {
	testAllocations(t, map[string]allocationCase{
		"the other comes from the same pool": {pools{six, both}, services{
			newService("a", requireDual, pinned("10.0.1.7")), newService("b", preferDual, pinned("fd00:1::7")),
		}, "a=10.0.1.7+fd00:1:: b=10.0.1.0+fd00:1::7"},
		"with no other to be had": {pools{lan}, services{
			newService("a", requireDual, pinned("10.0.0.1")), newService("b", preferDual, pinned("10.0.0.2")),
			newService("c"),
		}, "a=WrongFamily b=10.0.0.2!FamilyMissing c=10.0.0.3"},
		"a new request leaves the other alone": {
			pools{both},
			services{newService("a", requireDual, pinned("10.0.1.7"), holding("z-both", "10.0.1.1", "fd00:1::9"))},
			"a=10.0.1.7+fd00:1::9",
		},
	})

	c := newCluster(both)
	c.apply(newService("a", requireDual, pinned("10.0.1.7")))
	c.converge()
	c.MarkConflict(netip.MustParseAddr("10.0.1.7"), view.MAC{2})
	c.MarkConflict(netip.MustParseAddr("fd00:1::"), view.MAC{2})
	c.mustBe(t, "a=10.0.1.7+fd00:1::1")
}

func TestAServiceWithOnlyASharingKey(t *testing.T) {
	kept := newPool("kept", "10.0.5.0/24", manual)
	holder := func(addr string) Service { return newService("holder", sharing("k", "TCP", 1), pinned(addr)) }
	joiner := func(options ...option) Service { return newService("a", append(options, sharing("k", "TCP", 2))...) }
	testAllocations(t, map[string]allocationCase{
		"joins its holder": {pools{lan}, services{joiner(), holder("10.0.0.3")}, "a=10.0.0.3 holder=10.0.0.3"},
		"in a later pool":  {pools{lan, both}, services{joiner(), holder("10.0.1.3")}, "a=10.0.1.3 holder=10.0.1.3"},
		"in a pool without autoAssign": {
			pools{lan, kept}, services{joiner(), holder("10.0.5.3")}, "a=10.0.5.3 holder=10.0.5.3",
		},
		"but not from another namespace": {
			pools{lan, kept}, services{joiner(inNamespace("other")), holder("10.0.5.3")}, "a=10.0.0.1 holder=10.0.5.3",
		},
		"nor outside the pool that it names": {
			pools{lan, both}, services{joiner(fromPool("lan")), holder("10.0.1.3")}, "a=10.0.0.1 holder=10.0.1.3",
		},
		"in the one family that the holder has": {
			pools{both}, services{joiner(requireDual), holder("10.0.1.3")}, "a=10.0.1.3+fd00:1:: holder=10.0.1.3",
		},
	})
}

func TestAWaiterIsToldOfTheFinalizer(t *testing.T) {
	c := newCluster(newPool("lan", "10.0.0.1/32"))
	c.apply(newService("old"))
	c.announce()
	c.apply(newService("pinned", pinned("10.0.0.1")), newService("any"))
	c.converge()
	c.apply(newService("old", deleted))
	for _, name := range []string{"pinned", "any"} {
		c.mustSay(t, name, "default/old, which is deleted but kept by the finalizer example.com/cleanup")
	}
	c.remove("old")
	c.mustBe(t, "any=PoolExhausted pinned=10.0.0.1")
}

func (c *cluster) mustSay(t *testing.T, name, want string) {
	t.Helper()
	c.converge()
	if why := c.of(name).Refusal; why == nil || !strings.Contains(why.Message(), want) {
		t.Errorf("the refusal of %s is %+v, want %q", name, why, want)
	}
}
