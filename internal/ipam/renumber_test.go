package ipam

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/config"
)

func TestRenumberingMovesOnlyWhatItCanReplace(t *testing.T) {
	const before = "10.0.0.1-10.0.0.9 fd00::1-fd00::9"
	for name, test := range map[string]struct {
		options           []option
		after, says, want string
	}{
		"stranded":                   {nil, "10.0.5.1/32", "[{10.0.0.1 10.0.5.1}]", "a=10.0.5.1"},
		"stranded in its named pool": {[]option{fromPool("lan")}, "10.0.5.1/32", "[{10.0.0.1 10.0.5.1}]", "a=10.0.5.1"},
		"one family of two": {
			[]option{requireDual}, "10.0.0.1/32 fd05::1/128", "[{fd00::1 fd05::1}]", "a=10.0.0.1+fd05::1",
		},
		"both needed, one to be had": {
			[]option{requireDual}, "10.0.5.1/32", "needs an IPv6 address", "a=10.0.0.1+fd00::1!Stranded!Stranded",
		},
		"one will do":   {[]option{preferDual}, "10.0.5.1/32", "[{10.0.0.1 10.0.5.1}]", "a=10.0.5.1+fd00::1!Stranded"},
		"nowhere to go": {nil, "fd05::1/128", "keeps 10.0.0.1", "a=10.0.0.1!Stranded"},
		"not stranded":  {nil, before, "is not stranded", "a=10.0.0.1"},
		"pinned":        {[]option{pinned("10.0.0.1")}, "10.0.5.1/32", "is pinned", "a=10.0.0.1!Stranded"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(newPool("lan", before))
			c.apply(newService("a", test.options...))
			c.announce()
			c.setPools(newPool("lan", test.after))
			c.converge()
			s := c.stored["a"]
			if said := fmt.Sprint(c.Moves(s.Key)); !strings.Contains(said, test.says) {
				t.Errorf("Moves says %s, want %s", said, test.says)
			}
			s.Renumber = s.Addresses
			c.store(s)
			c.converge()
			c.mustBe(t, test.want)
		})
	}
}

func TestRenumberingLosesNothingToARaceForTheLastAddress(t *testing.T) {
	c := newCluster(newPool("lan", "10.0.0.0/30"))
	c.apply(newService("a"), newService("b"))
	c.announce()
	c.setPools(newPool("lan", "10.0.5.1/32"))
	for _, s := range c.stored {
		s.Renumber = s.Addresses
		c.store(s)
	}
	c.converge()
	c.mustBe(t, "a=10.0.5.1 b=10.0.0.1!Stranded")
}

func TestRenumberStrandedKeepsTheFamiliesInOnePool(t *testing.T) {
	const v4 = "10.0.0.0/24"
	for name, test := range map[string]struct {
		after pools
		want  string
	}{
		"another pool has both": {pools{newPool("lan", v4), both}, "a=10.0.1.0+fd00:1:: b=10.0.1.0+fd00:1::"},
		"no pool has both": {
			pools{newPool("lan", v4), newPool("six", "fd06::/64")}, "a=10.0.0.0+fd06:: b=10.0.0.0+fd06::",
		},
		"its pool has new ones":  {pools{newPool("lan", v4+" fd05::/64"), both}, "a=10.0.0.0+fd05:: b=10.0.0.0+fd05::"},
		"no pool has the family": {pools{newPool("lan", v4)}, "a=10.0.0.0?FamilyMissing b=10.0.0.0!FamilyMissing"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster()
			c.setting.RenumberStranded = true
			c.setPools(newPool("lan", v4+" fd00::/64"))
			c.apply(newService("a", requireDual, sharing("k", "TCP", 1)),
				newService("b", preferDual, sharing("k", "TCP", 2)))
			c.announce()
			c.setPools(test.after...)
			c.mustBe(t, test.want)
		})
	}
}

func TestReplacingAStrandedServiceChangesNothing(t *testing.T) {
	moved := newPool("lan", "10.0.5.0/24")
	for name, test := range map[string]struct {
		after   pools
		restart bool
	}{
		"its pool has moved":              {after: pools{moved}},
		"its pool has no other address":   {after: pools{newPool("lan", "fd00::/64")}},
		"another pool has its address":    {after: pools{moved, newPool("loft", "10.0.0.0/24")}},
		"while the controller is stopped": {after: pools{moved}, restart: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(lan)
			c.apply(newService("a", fromPool("lan")))
			c.announce()
			c.setPools(test.after...)
			c.converge()
			replaced := c.stored["a"]
			replaced.Pool = ""
			c.store(replaced)
			if test.restart {
				c.setting.Config = &config.Config{Pools: test.after, Retired: pools{lan}}
				c.restart()
			}
			c.mustBe(t, "a=10.0.0.1!Stranded")
			c.restart()
			c.mustBe(t, "a=10.0.0.1!Stranded")
		})
	}
}

func TestEveryPoolSaysWhyItIsUsedOrNot(t *testing.T) {
	c := newCluster(newPool("a", "10.0.1.1/32"), newPool("b", "10.0.2.0/24"), newPool("c", "10.0.3.0/24"),
		newPool("d", "10.0.4.0/24", manual),
		newPool("e", "fd00::/64"), newPool("f", "10.0.6.0/24",
			allocation(config.Allocation{Namespaces: []string{"shop"}})))
	c.apply(newService("first"), newService("auto"), newService("named", fromPool("d")),
		newService("pinned", pinned("10.0.3.7")))
	c.converge()
	c.apply(newService("late", pinned("10.0.3.7")))
	c.converge()
	for name, want := range map[string][]string{
		"auto": {
			"f false NotAdmitted", "a false PoolExhausted", "b true  it admits", "c false  it would do",
			"d false AutoAssignOff", "e false WrongFamily",
		},
		"named":  {`b false  the Service asks for pool "d"`, "d true  the Service asks for this pool"},
		"pinned": {"b false  the Service asks for 10.0.3.7", "c true  it holds the address"},
		"late":   {"c false AddressHeld"},
	} {
		var got string
		for _, v := range c.Pools(c.stored[name].Key) {
			got += fmt.Sprintln(v.Pool, v.Used, v.Why.Reason, v.Why.Detail)
		}
		for _, part := range want {
			if !strings.Contains(got, part) {
				t.Errorf("%s lacks %q in:\n%s", name, part, got)
			}
		}
	}
}
