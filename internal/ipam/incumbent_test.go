package ipam

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func (c *cluster) mustWarn(t *testing.T, name, want string) {
	t.Helper()
	for _, why := range c.of(name).Warnings {
		if strings.Contains(why.Message(), want) {
			return
		}
	}
	t.Errorf("the warnings of %s are %+v, want %q", name, c.of(name).Warnings, want)
}

func TestARequestThatCannotBeMetCostsNothing(t *testing.T) {
	closed := newPool("closed", "10.0.5.0/24", allocation(config.Allocation{Namespaces: []string{"other"}}))
	for name, test := range map[string]struct {
		request []option
		names   string
	}{
		"a misspelt pool":              {[]option{fromPool("frist-pool")}, `pool "frist-pool"`},
		"a pool that is closed":        {[]option{fromPool("closed")}, `pool "closed"`},
		"a pool of another family":     {[]option{fromPool("six")}, `pool "six"`},
		"a full pool":                  {[]option{fromPool("full")}, `pool "full"`},
		"an address in no pool":        {[]option{pinned("10.0.9.9")}, "10.0.9.9"},
		"another Service's address":    {[]option{pinned("10.0.7.1")}, "10.0.7.1"},
		"a node's address":             {[]option{pinned("10.9.0.2")}, "10.9.0.2"},
		"an address of another family": {[]option{pinned("fd00::1")}, "fd00::1"},
		"its own, from another pool":   {[]option{pinned("10.0.0.1"), fromPool("six")}, `10.0.0.1 from pool "six"`},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster()
			c.setting.Reserved = nodesAndLinks
			c.setPools(newPool("lan", "10.0.0.1/32"), closed, six, newPool("full", "10.0.7.1/32", manual),
				newPool("nodes", "10.9.0.0/24", manual))
			c.apply(newService("live"), newService("other", fromPool("full")))
			c.announce()
			c.apply(newService("live", test.request...), newService("next"))
			for range 2 {
				c.mustBe(t, "live=10.0.0.1!RequestIgnored next=PoolExhausted other=10.0.7.1")
				c.mustWarn(t, "live", "until the request for "+test.names)
				c.restart()
			}
			c.apply(newService("live"))
			c.mustBe(t, "live=10.0.0.1 next=PoolExhausted other=10.0.7.1")
		})
	}
}

func TestAWaitingRequestIsMetWhenItCanBe(t *testing.T) {
	c := newCluster(lan)
	c.apply(newService("a"), newService("b"), newService("c"))
	c.announce()
	c.apply(newService("a", fromPool("z-both")), newService("b", pinned("10.0.0.3")), newService("d"))
	c.mustBe(t, "a=10.0.0.1!RequestIgnored b=10.0.0.2!RequestIgnored c=10.0.0.3 d=PoolExhausted")
	c.restart()
	c.remove("c")
	c.announce()
	c.mustBe(t, "a=10.0.0.1!RequestIgnored b=10.0.0.3 d=10.0.0.2")
	c.setPools(lan, both)
	c.mustBe(t, "a=10.0.1.0 b=10.0.0.3 d=10.0.0.2")
}

func TestSwaps(t *testing.T) {
	dual := func(n string) []option { return []option{requireDual, pinned("10.0.1." + n + ",fd00:1::" + n)} }
	for name, test := range map[string]struct {
		before, after services
		want          string
	}{
		"both families": {
			services{newService("a", dual("1")...), newService("b", dual("2")...)},
			services{newService("a", dual("2")...), newService("b", dual("1")...)},
			"a=10.0.1.2+fd00:1::2 b=10.0.1.1+fd00:1::1",
		},
		"an older Service waits for one of the two": {
			services{newService("old"), newService("a", pinned("10.0.1.1")), newService("b", pinned("10.0.1.2"))},
			services{
				newService("old", pinned("10.0.1.1")), newService("a", pinned("10.0.1.2")),
				newService("b", pinned("10.0.1.1")),
			},
			"a=10.0.1.2 b=10.0.1.1 old=10.0.1.0!RequestIgnored",
		},
		"a sharer stays behind, so nobody moves": {
			services{
				newService("a", pinned("10.0.1.1"), sharing("k", "TCP", 1)), newService("b", pinned("10.0.1.2")),
				newService("c", sharing("k", "TCP", 2)),
			},
			services{newService("a", pinned("10.0.1.2"), sharing("k", "TCP", 1)), newService("b", pinned("10.0.1.1"))},
			"a=10.0.1.1!RequestIgnored b=10.0.1.2!RequestIgnored c=10.0.1.1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(both)
			c.apply(test.before...)
			c.announce()
			c.apply(test.after...)
			c.mustBe(t, test.want)
		})
	}
}

func TestAnAddressInServiceStaysUntilItsSuccessorIsChecked(t *testing.T) {
	for name, request := range map[string]option{"a pin": pinned("10.0.7.1"), "a pool": fromPool("other")} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(newPool("lan", "10.0.0.1/32"), newPool("other", "10.0.7.1/32"))
			c.apply(newService("a"))
			c.announce()
			c.noSpeakers = true
			c.apply(newService("a", request), newService("b"))
			for range 2 {
				if c.mustBe(t, "a=10.0.0.1 b=PoolExhausted"); List(c.of("a").Next) != "10.0.7.1" {
					t.Errorf("its next addresses are %v", c.of("a").Next)
				}
				c.restart()
			}
			c.noSpeakers = false
			c.mustBe(t, "a=10.0.7.1 b=10.0.0.1")
		})
	}
}

func TestANextAddressThatAnotherHostHasIsPassedOver(t *testing.T) {
	c := newCluster(lan, newPool("other", "10.0.7.0/31", manual))
	c.apply(newService("a"))
	c.announce()
	c.noSpeakers = true
	c.apply(newService("a", fromPool("other")))
	for _, addr := range []string{"10.0.7.0", "10.0.7.1"} {
		if c.mustBe(t, "a=10.0.0.1"); List(c.of("a").Next) != addr {
			t.Fatalf("its next addresses are %v, want %s", c.of("a").Next, addr)
		}
		c.MarkConflict(netip.MustParseAddr(addr), view.MAC{2})
	}
	c.mustBe(t, "a=10.0.0.1!RequestIgnored")
}

// sharedByTwo has the Service first on 10.0.0.1, and then the older Service later.
func sharedByTwo(t *testing.T, namespace string) *cluster {
	c := newCluster(lan)
	c.apply(newService("later", inNamespace(namespace), pinned("10.0.9.9")),
		newService("first", sharing("k", "TCP", 1)))
	c.announce()
	c.apply(newService("later", sharing("k", "TCP", 2)))
	c.announce()
	c.mustBe(t, "first=10.0.0.1 later=10.0.0.1")
	return c
}

func TestTheFirstHolderKeepsASharedAddress(t *testing.T) {
	for name, edit := range map[string]Service{
		"it changes its key":        newService("first", sharing("secret", "TCP", 1)),
		"it drops its key":          newService("first", port(1)),
		"it takes the other's port": newService("first", sharing("k", "TCP", 2)),
		"it becomes Local":          newService("first", sharing("k", "TCP", 1), local),
		"the other changes its key": newService("later", sharing("own", "TCP", 2)),
		"the other takes its port":  newService("later", sharing("k", "TCP", 1)),
		"the other becomes Local":   newService("later", sharing("k", "TCP", 2), local),
	} {
		for _, restart := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				c := sharedByTwo(t, "other")
				if c.apply(edit); restart {
					c.restart()
				}
				c.mustBe(t, "first=10.0.0.1 later=10.0.0.2")
			})
		}
	}
}

func TestSharersThatAreEditedOneAfterTheOtherBothStay(t *testing.T) {
	for name, test := range map[string]struct {
		first, later []option
		meanwhile    string
	}{
		"to Local": {
			[]option{sharing("k", "TCP", 1), local, selecting("x")},
			[]option{sharing("k", "TCP", 2), local, selecting("x")}, "10.0.0.1!SharingPolicyDiffers",
		},
		"to another key": {
			[]option{sharing("new", "TCP", 1)}, []option{sharing("new", "TCP", 2)}, "10.0.0.1!SharingKeyDiffers",
		},
		"to each other's ports": {
			[]option{sharing("k", "TCP", 2)}, []option{sharing("k", "TCP", 1)}, "SharingPortClash",
		},
	} {
		edits := services{newService("first", test.first...), newService("later", test.later...)}
		for i := range edits {
			t.Run(name, func(t *testing.T) {
				c := sharedByTwo(t, "other")
				c.apply(edits[i])
				if c.flush(); c.String() != "first=10.0.0.1 later="+test.meanwhile {
					t.Errorf("after one edit: %s", c)
				}
				c.time = c.time.Add(ClashGrace - time.Second)
				c.apply(edits[1-i])
				c.mustBe(t, "first=10.0.0.1 later=10.0.0.1")
			})
		}
	}
}

func TestSharersOfOneNamespaceMayChangeTheirPolicyDaysApart(t *testing.T) {
	c := sharedByTwo(t, "default")
	c.apply(newService("first", sharing("k", "TCP", 1), local))
	c.mustBe(t, "first=10.0.0.1 later=10.0.0.1")
}

func TestClusterIPs(t *testing.T) {
	api := view.Key{Namespace: "default", Name: "kubernetes"}
	c := newCluster()
	c.SetClusterIPs(api, view.ParseAddresses([]string{"10.0.0.1"}))
	c.setPools(newPool("lan", "10.0.0.1/32 10.0.0.2-10.0.0.4"))
	c.apply(newService("served"))
	c.announce()
	c.apply(newService("new"), newService("pinned", pinned("10.0.0.1")))
	c.mustBe(t, "new=10.0.0.3 pinned=ReservedAddress served=10.0.0.2")
	c.mustSay(t, "pinned", "10.0.0.1 is the cluster IP of Service default/kubernetes")

	c.SetClusterIPs(view.Key{Name: "x"}, c.stored["new"].Addresses)
	c.SetClusterIPs(view.Key{Name: "y"}, c.stored["served"].Addresses)
	c.mustBe(t, "new=10.0.0.4 pinned=ReservedAddress served=10.0.0.2!Stranded")
	if got := c.Usage("lan", view.IPv4); got != (Usage{Assigned: 2}) {
		t.Errorf("the usage is %+v", got)
	}
	c.SetClusterIPs(api, nil)
	c.mustBe(t, "new=10.0.0.4 pinned=10.0.0.1 served=10.0.0.2!Stranded")
}
