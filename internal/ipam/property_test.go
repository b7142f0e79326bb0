package ipam

import (
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// TestMain makes every run try the same cases. To look further, pass -rapid.seed=0 and more -rapid.checks.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// The world is small, so that pools overlap and run out, and Services get in each other's way.
var (
	serviceNames = []string{"a", "b", "c", "d", "e", "f"}
	poolNames    = []string{"p", "q", "r"}
)

func drawPools(t *rapid.T) []*config.Pool {
	var drawn []*config.Pool
	for _, name := range poolNames {
		from := rapid.IntRange(0, 5).Draw(t, "from")
		to := from + rapid.IntRange(0, 2).Draw(t, "more")
		v4, v6 := fmt.Sprintf("10.0.0.%d-10.0.0.%d", from, to), fmt.Sprintf("fd00::%d-fd00::%d", from, to)
		if entries := rapid.SampledFrom([]string{v4 + " " + v6, v4, v6, ""}).Draw(t, "entries"); entries != "" {
			changes := []func(*config.Pool){
				manual, avoidBuggy, allocation(config.Allocation{Priority: 1, Namespaces: []string{"other"}}),
			}
			drawn = append(drawn,
				newPool(name, entries, rapid.SliceOfN(rapid.SampledFrom(changes), 0, 1).Draw(t, "changes")...))
		}
	}
	return drawn
}

func drawService(t *rapid.T) Service {
	n := rapid.IntRange(0, 5).Draw(t, "n")
	key := sharing(rapid.SampledFrom([]string{"k", "k", "l"}).Draw(t, "key"), "TCP",
		rapid.Int32Range(1, 3).Draw(t, "port"))
	options := []option{
		key, key, key, local, selecting("same"), inNamespace("other"), ipv6Only,
		fromPool(rapid.SampledFrom(poolNames).Draw(t, "pool")),
		pinned(fmt.Sprint("10.0.0.", n)), pinned(fmt.Sprintf("10.0.0.%d,fd00::%d", n, n)), pinned("nonsense"),
		annotated(kubeVIP, fmt.Sprint("10.0.0.", n)), externalIPs(fmt.Sprint("10.0.0.", n)),
	}
	chosen := rapid.SliceOfN(rapid.SampledFrom(options), 0, 4).Draw(t, "options")
	chosen = append(chosen,
		rapid.SliceOfN(rapid.SampledFrom([]option{requireDual, preferDual}), 0, 1).Draw(t, "stack")...)
	return newService(rapid.SampledFrom(serviceNames).Draw(t, "name"), chosen...)
}

// change does one thing that a user might, and returns the name of the Service that it was done to, if any.
func (c *cluster) change(t *rapid.T) string {
	switch rapid.IntRange(0, 5).Draw(t, "change") {
	case 4:
		c.setPools(drawPools(t)...)
		return ""
	case 5:
		name := rapid.SampledFrom(serviceNames).Draw(t, "name")
		c.remove(name)
		return name
	}
	s := drawService(t)
	c.apply(s)
	return s.Key.Name
}

// mayShare restates the sharing rules, apart from the code under test.
func mayShare(a, b Service) bool {
	key := a.Spec.Annotations[config.SharingAnnotation]
	return key != "" && key == b.Spec.Annotations[config.SharingAnnotation] && a.Spec.Ports[0] != b.Spec.Ports[0] &&
		(a.Key.Namespace == b.Key.Namespace ||
			a.Local == b.Local && (!a.Local || maps.Equal(a.Spec.Selector, b.Spec.Selector)))
}

func (c *cluster) mustShareRightly(t *rapid.T, name string, addr netip.Addr) {
	for _, other := range c.stored {
		if other.Key.Name != name && slices.Contains(other.Addresses, addr) && !mayShare(c.stored[name], other) {
			t.Fatalf("%s and %s both hold %s: %s", name, other.Key.Name, addr, c)
		}
	}
}

func TestNoAddressIsEverHeldTwiceUnlessShareable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(drawPools(t)...)
		c.setting.RenumberStranded = rapid.Bool().Draw(t, "renumber")
		c.Configure(c.setting)
		// Writes land late and in any order. Only a user's edit can make two holders incompatible, until it is dealt
		// with.
		t.Repeat(map[string]func(*rapid.T){
			"change":  func(t *rapid.T) { c.change(t); c.decide() },
			"restart": func(*rapid.T) { c.restart(); c.decide() },
			"write": func(t *rapid.T) {
				name := rapid.SampledFrom(serviceNames).Draw(t, "name")
				if before, exists := c.stored[name]; exists {
					c.write(name)
					for _, addr := range c.stored[name].Addresses {
						edited := func(key view.Key) bool {
							return !slices.Contains(c.of(key.Name).Addresses, addr) || len(c.services[key].clashes) > 0
						}
						if !slices.Contains(before.Addresses, addr) &&
							!slices.ContainsFunc(c.storedHolders(addr), edited) {
							c.mustShareRightly(t, name, addr)
						}
					}
					c.decide()
				}
			},
			"converge": func(t *rapid.T) {
				c.converge()
				for name, s := range c.stored {
					for _, addr := range s.Addresses {
						c.mustShareRightly(t, name, addr)
					}
				}
			},
		})
	})
}

func (c *cluster) storedHolders(addr netip.Addr) []view.Key {
	var keys []view.Key
	for _, s := range c.stored {
		if slices.Contains(s.Addresses, addr) {
			keys = append(keys, s.Key)
		}
	}
	return keys
}

// holderOrder follows, apart from the code under test, in which order Services came to hold each address.
type holderOrder map[netip.Addr][]string

func (o holderOrder) update(c *cluster) {
	for addr, names := range o {
		o[addr] = slices.DeleteFunc(names, func(name string) bool {
			return !slices.Contains(c.stored[name].Addresses, addr)
		})
	}
	for _, name := range slices.Sorted(maps.Keys(c.stored)) {
		for _, addr := range c.stored[name].Addresses {
			if !slices.Contains(o[addr], name) {
				o[addr] = append(o[addr], name)
			}
		}
	}
}

// asksForOther reports whether a Service's own request could be what took an address from it.
func asksForOther(s Service, addr netip.Addr) bool {
	request := config.ParseRequest(s.Spec.Annotations, "")
	return request.Pool != "" || len(request.Addresses) > 0 && !slices.Contains(request.Addresses, addr)
}

func TestTheIncumbentWins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, order := newCluster(drawPools(t)...), holderOrder{}
		for range 40 {
			before := maps.Clone(c.stored)
			changed := c.change(t)
			edited := maps.Clone(c.stored)
			if rapid.Bool().Draw(t, "restart") {
				c.restart()
			}
			c.converge()
			for name, now := range c.stored {
				for _, addr := range before[name].Addresses {
					family := view.FamilyOf(addr)
					// Services that joined in one step may be in either order.
					joinedLater := !before[name].Joined[addr].IsZero() &&
						slices.ContainsFunc(order[addr], func(other string) bool {
							return other != name && !mayShare(edited[name], edited[other])
						})
					exchanged := asksForOther(now, addr) && holds(now.Addresses, family)
					if !slices.Contains(now.Addresses, addr) && slices.Contains(now.Spec.Families, family) &&
						!joinedLater && !exchanged {
						t.Fatalf("%s had %s, and after a change to %q: %s", name, addr, changed, c)
					}
				}
				for _, addr := range now.Addresses {
					_, marked := now.Joined[addr]
					stayed := slices.ContainsFunc(order[addr], func(other string) bool {
						return slices.Contains(c.stored[other].Addresses, addr)
					})
					if stayed && !slices.Contains(order[addr], name) && !marked {
						t.Fatalf("%s joined %s, and its status does not say so: %s", name, addr, c)
					}
				}
			}
			order.update(c)
		}
	})
}

func TestAnyReshuffleOfPinsEndsAsAsked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(wide)
		pin := func(n int) option { return pinned(fmt.Sprint("10.0.0.", n+1)) }
		for i, name := range serviceNames {
			c.apply(newService(name, pin(i)))
		}
		// It is older than none of them, but waits for longer.
		c.apply(newService("waiter", pin(0)))
		c.announce()
		targets := rapid.Permutation([]int{0, 1, 2, 3, 4, 5}).Draw(t, "targets")
		for _, i := range rapid.Permutation([]int{0, 1, 2, 3, 4, 5}).Draw(t, "order") {
			c.apply(newService(serviceNames[i], pin(targets[i])))
			c.decide()
			for _, name := range rapid.SliceOfN(rapid.SampledFrom(serviceNames), 0, 3).Draw(t, "written") {
				c.write(name)
				for _, addr := range c.stored[name].Addresses {
					c.mustShareRightly(t, name, addr)
				}
				c.decide()
			}
		}
		c.converge()
		for i, name := range serviceNames {
			if got, want := List(c.stored[name].Addresses), fmt.Sprint("10.0.0.", targets[i]+1); got != want {
				t.Fatalf("%s asks for %s: %s", name, want, c)
			}
		}
	})
}

func TestARestartChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(drawPools(t)...)
		c.setting.RenumberStranded = rapid.Bool().Draw(t, "renumber")
		c.Configure(c.setting)
		for range 30 {
			c.change(t)
			c.converge()
			restarted := &cluster{setting: c.setting, stored: maps.Clone(c.stored), clock: c.clock, time: c.time}
			restarted.restart()
			if restarted.converge(); restarted.clock != c.clock {
				t.Fatalf("before: %s\nafter:  %s", c, restarted)
			}
		}
	})
}

func TestAddrSetAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set addrSet
		model := map[netip.Addr]bool{}
		addrs := rapid.Map(rapid.ByteRange(0, 9), func(n byte) netip.Addr {
			return netip.AddrFrom4([4]byte{10, 0, 0, n})
		})
		for range 40 {
			addr := addrs.Draw(t, "addr")
			if model[addr] = rapid.Bool().Draw(t, "present"); model[addr] {
				set = set.with(addr)
			} else {
				set = set.without(addr)
			}
			from := addrs.Draw(t, "from")
			want := from
			for model[want] {
				want = want.Next()
			}
			if got := set.nextAbsent(from); got != want || (set.nextPresent(from) == from) != model[from] {
				t.Fatalf("%v: the first address absent from %s on is %s, not %s", set, from, want, got)
			}
		}
	})
}
