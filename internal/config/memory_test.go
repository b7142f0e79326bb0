package config_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/fairlead-lb/fairlead/internal/config"
)

func TestABrokenPoolKeepsItsPreviousValidVersionUntilFixedOrDeleted(t *testing.T) {
	ad := doc("L2Advertisement", "wire", "ipAddressPoolSelectors: [{matchLabels: {use: lan}}]")
	good := config.Load(cluster(t, ad, withMetadata(pool("a", "10.0.0.1-9"), "labels: {use: lan}")))
	broken := after(restarted(t, good.Memory), cluster(t, ad, pool("a", "10.0.0.9-1")))
	wantPools(t, broken.Config.Pools, "a 10.0.0.1-10.0.0.9 l2:wire")
	v := statusOf(t, broken, "IPAddressPool/a")
	if v.Ready || !fits(v.Why.Message(), "reversed ~ previous valid version stays") || len(broken.MissingPools) > 0 {
		t.Errorf("verdict %+v, missing %v", v, broken.MissingPools)
	}
	wantPools(t, after(broken.Memory, cluster(t, wire, pool("a", "10.0.0.1-5"))).Config.Pools,
		"a 10.0.0.1-10.0.0.5 l2:wire")

	deleted := after(broken.Memory, cluster(t, ad))
	wantPools(t, deleted.Config.Retired, "a 10.0.0.1-10.0.0.9 l2:wire")
	wantPools(t, after(deleted.Memory, cluster(t, ad, pool("a", "10.0.0.9-1"))).Config.Pools, "")
}

func TestADocumentThatCannotBeReadIsNotADeletion(t *testing.T) {
	a := pool("a", "10.0.0.1")
	good := config.Load(inConfigMap(a, wire))
	for _, garbled := range []string{
		a + "\tx: [", a + wire, strings.Replace(a, "kind", "Kind", 1), strings.Replace(a, "name: a, ", "", 1),
		strings.Replace(a, "IPAddressPool", "IPAdressPool", 1), strings.Replace(a, "metallb.io", "example.com", 1),
	} {
		broken := after(restarted(t, good.Memory), inConfigMap(garbled, wire, pool("b", "10.0.0.2")))
		wantPools(t, broken.Config.Pools, "a 10.0.0.1-10.0.0.1 l2:wire; b 10.0.0.2-10.0.0.2 l2:wire")
		v := statusOf(t, broken, "ConfigMap/lan")
		if v.Ready || !fits(v.Why.Message(), "lan/lan.yaml: ~ previous valid version") {
			t.Errorf("verdict %+v", v)
		}
		wantPools(t, after(broken.Memory, inConfigMap(wire)).Config.Pools, "")
	}
}

// Through any edits, restarts and pruning, a held address is announced as it last was while it had a pool, by the
// controller's memory and by that of a speaker which misses some of the edits.
func TestAHeldAddressIsNeverForgotten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var controller, speaker config.Memory
		lastAd := map[netip.Addr]string{}
		for step := range 6 {
			var objects []string
			for i, r := range rapid.SliceOfN(someRange, 0, 3).Draw(t, "pools") {
				name := fmt.Sprint("p", i)
				objects = append(objects, pool(name, r.String()),
					doc("L2Advertisement", fmt.Sprint(name, "-", step), "ipAddressPools: ["+name+"]"))
			}
			result := after(restarted(t, controller), cluster(t, objects...))
			for _, addr := range slices.Concat(universe...) {
				if p := result.Config.PoolOf(addr); p != nil && (lastAd[addr] != "" || rapid.Bool().Draw(t, "hold")) {
					lastAd[addr] = p.L2[0].Name
				}
			}
			controller = result.Memory.Prune(maps.Keys(lastAd))
			configs := []*config.Config{result.Config}
			if rapid.Bool().Draw(t, "speaker sees it") {
				seen := after(speaker.Merge(restarted(t, controller)), cluster(t, objects...))
				speaker, configs = seen.Memory, append(configs, seen.Config)
			}
			for _, cfg := range configs {
				for addr, want := range lastAd {
					if p := cfg.AnnouncingPool(addr); p == nil || p.L2[0].Name != want {
						t.Fatalf("%s is announced by %+v, want %s", addr, p, want)
					}
				}
			}
		}
	})
}

func TestPruneKeepsOnlyTheEntriesInUse(t *testing.T) {
	first := config.Load(cluster(t, wire, pool("a", "10.0.0.1-9", "10.0.1.1-9"), pool("b", "10.0.2.1-9"),
		pool("c", "10.0.3.1-9")))
	in := cluster(t, wire, pool("c", "10.0.3.1-5"))
	held := []netip.Addr{ip("10.0.1.4"), ip("10.0.3.2"), ip("10.9.9.9")}
	pruned := after(first.Memory, in).Memory.Prune(slices.Values(held))
	wantPools(t, after(pruned, in).Config.Retired, "a 10.0.1.1-10.0.1.9 l2:wire")
}

func TestMergePrefersTheStoredVersionAndKeepsWhatOnlyTheSpeakerSaw(t *testing.T) {
	stored := config.Load(cluster(t, wire, pool("a", "10.0.0.1"))).Memory
	own := config.Load(cluster(t, wire, pool("a", "10.0.0.2"), pool("b", "10.0.0.3"))).Memory
	cfg := after(own.Merge(stored), cluster(t, wire, pool("a", "x"), pool("b", "x"))).Config
	wantPools(t, cfg.Pools, "a 10.0.0.1-10.0.0.1 l2:wire; b 10.0.0.3-10.0.0.3 l2:wire")
	wantPools(t, cfg.Retired, "a 10.0.0.2-10.0.0.2 l2:wire")
}

// formatOne is stored in clusters. It must stay readable, and must not be edited to make a test pass.
const formatOne = `{"objects":[{"kind":"IPAddressPool","name":"a","source":"lan","labels":{"use":"lan"},` +
	`"spec":{"addresses":["10.0.0.1"]}}],"pools":[{"name":"a","ranges":["10.0.0.1-10.0.0.1"]}],` +
	`"retired":[{"name":"old","ranges":["10.0.1.0-10.0.1.255"],"skipConflictCheck":true,"l2":[{"name":"wire",` +
	`"nodeSelectors":[[{"key":"kubernetes.io/hostname","operator":"=","values":["birch"]}]],"interfaces":["eth1"],` +
	`"preferred":[{"weight":9,"selector":[{"key":"fast","operator":"exists"}]}]}],"bgp":[{"name":"routes",` +
	`"serviceSelectors":[[]],"aggregationLength":24,"aggregationLengthV6":128,"localPref":5,"communities":[65538],` +
	`"largeCommunities":[[1,2,3]],"peers":["p"]}]}]}`

func TestTheStoredFormat(t *testing.T) {
	data := map[string]string{"format": "1", "state.json": formatOne}
	memory, err := config.DecodeMemory(data)
	if err != nil {
		t.Fatal(err)
	}
	result := after(memory, inConfigMap("]"))
	wantPools(t, result.Config.Pools, "a 10.0.0.1-10.0.0.1")
	l2 := result.Config.AnnouncingPool(ip("10.0.1.7")).L2[0]
	if !l2.NodeSelectors.Matches(host("birch")) || l2.NodeSelectors.Matches(host("cedar")) ||
		l2.Preferred[0].Selector.String() != "fast" {
		t.Errorf("got %+v", l2)
	}
	if again := encoded(t, result.Memory); !maps.Equal(again, data) {
		t.Errorf("stored again as %v", again)
	}
}

func TestStoredMemoryThatCannotBeUsed(t *testing.T) {
	_, err := config.DecodeMemory(map[string]string{"format": "2", "other": "x"})
	if !errors.Is(err, config.ErrNewerMemory) {
		t.Errorf("a newer format gives %v", err)
	}
	for _, data := range []map[string]string{
		{"state.json": "{}"},
		{"format": "1"},
		{"format": "1", "state.json": formatOne[:100]},
		{"format": "1", "state.json.gz.base64": "AAAA"},
		{"format": "1", "state.json": `{"retired":[null]}`},
		{"format": "1", "state.json": strings.Replace(formatOne, `"aggregationLength":24`, `"aggregationLength":8`, 1)},
		{"format": "1", "state.json": strings.Replace(formatOne, `"exists"`, `"any"`, 1)},
	} {
		_, err := config.DecodeMemory(data)
		if err == nil || errors.Is(err, config.ErrNewerMemory) || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%v gives %v", data, err)
		}
	}
}

// What was stored is either reported as damaged, or can be used and stored again.
func FuzzDecodeMemory(f *testing.F) {
	f.Add(formatOne)
	f.Fuzz(func(t *testing.T, state string) {
		memory, err := config.DecodeMemory(map[string]string{"format": "1", "state.json": state})
		switch {
		case err == nil:
			restarted(t, after(memory.Merge(memory), inConfigMap("]")).Memory)
		case state == formatOne || !strings.Contains(err.Error(), "damaged"):
			t.Errorf("%s gives %v", state, err)
		}
	})
}
