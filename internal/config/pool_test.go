package config_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"go4.org/netipx"
	"pgregory.net/rapid"

	"github.com/fairlead-lb/fairlead/internal/config"
)

// universe has addresses around a /24's boundary, and at the very ends of both families.
var universe = func() (runs [][]netip.Addr) {
	for _, first := range []string{"10.77.0.250", "255.255.255.244", "::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:fff4"} {
		var run []netip.Addr
		for addr := ip(first); len(run) < 12; addr = addr.Next() {
			run = append(run, addr)
		}
		runs = append(runs, run)
	}
	return runs
}()

var someRange = rapid.Custom(func(t *rapid.T) netipx.IPRange {
	run := rapid.SampledFrom(universe).Draw(t, "run")
	from := rapid.IntRange(0, len(run)-1).Draw(t, "from")
	return netipx.IPRangeFrom(run[from], run[rapid.IntRange(from, len(run)-1).Draw(t, "to")])
})

func addressesOf(ranges []netipx.IPRange) (all []netip.Addr) {
	for _, r := range ranges {
		for addr := r.From(); r.Contains(addr); addr = addr.Next() {
			if !slices.Contains(all, addr) {
				all = append(all, addr)
			}
		}
	}
	return all
}

func TestTheIndexAgreesWithLookingAtEveryEntry(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := &config.Config{}
		for i, ranges := range rapid.SliceOfN(rapid.SliceOfN(someRange, 1, 4), 0, 5).Draw(t, "pools") {
			cfg.Pools = append(cfg.Pools, &config.Pool{Name: fmt.Sprint(i), Ranges: ranges, AvoidBuggyIPs: i%2 == 1})
		}
		for _, addr := range slices.Concat(universe...) {
			var want *config.Pool
			var narrowest int
			for _, p := range cfg.Pools {
				for _, r := range p.Ranges {
					size := len(addressesOf([]netipx.IPRange{r}))
					if r.Contains(addr) && (want == nil || size < narrowest) {
						want, narrowest = p, size
					}
				}
			}
			if got := cfg.PoolOf(addr); got != want {
				t.Fatalf("%s is in %v, want %v", addr, got, want)
			}
		}
		for _, p := range cfg.Pools {
			owned := slices.DeleteFunc(addressesOf(p.Ranges), func(a netip.Addr) bool { return cfg.PoolOf(a) != p })
			if got := addressesOf(cfg.Spans(p)); !slices.Equal(got, owned) {
				t.Fatalf("pool %s spans %v, want %v", p.Name, got, owned)
			}
			usable := slices.DeleteFunc(addressesOf(p.Ranges), func(a netip.Addr) bool {
				return p.AvoidBuggyIPs && a.Is4() && (a.As4()[3] == 0 || a.As4()[3] == 255)
			})
			if p.Size().Int64() != int64(len(usable)) {
				t.Fatalf("pool %s has size %s, want %d", p.Name, p.Size(), len(usable))
			}
		}
	})
}

func TestSizeOfAHugePool(t *testing.T) {
	got := check(pool("a", "fd77::/64", "10.0.0.0/8")).Config.Pools[0].Size().String()
	if got != "18446744073726328832" {
		t.Errorf("size is %s", got)
	}
}

func TestThousandsOfNestedEntries(t *testing.T) {
	const count = 5000
	var entries []string
	for i := range count {
		entries = append(entries, fmt.Sprintf("fd77::%x-%x", i, 2*count-i))
	}
	result := config.Load(cluster(t, pool("outer", entries[:count-1]...), pool("inner", entries[count-1]),
		doc("BGPAdvertisement", "all", "")))
	for addr, want := range map[string]string{"fd77::": "outer", "fd77::1386": "outer", "fd77::1388": "inner"} {
		if got := result.Config.PoolOf(ip(addr)); got == nil || got.Name != want {
			t.Errorf("%s is not in %s", addr, want)
		}
	}
	if len(result.Problems) > 50 {
		t.Errorf("%d problems bury each other", len(result.Problems))
	}
	wantPools(t, after(restarted(t, result.Memory), cluster(t)).Config.Retired[:1],
		"inner fd77::1387-fd77::1389 bgp:all")
}

// BenchmarkOverlappingEntries should show the same time for each entry at both sizes.
func BenchmarkOverlappingEntries(b *testing.B) {
	for _, count := range []int{6000, 60000} {
		var entries []string
		for i := range count {
			entries = append(entries, fmt.Sprintf("fd77::%x-ffff", i))
		}
		document := pool("lan", entries...)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				if report := check(document); report.Problems[0].Why.Reason != config.Overlap {
					b.Fatal(report.Problems[0])
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/entry")
		})
	}
}
