package config_test

import (
	"slices"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/config"
)

func TestAPeersErrorConcernsItsNodes(t *testing.T) {
	const broken, unreadable = ", holdTime: 1s", ", nodeSelectors: [{matchExpressions: [{key: a, operator: Near}]}]"
	on := func(node string) string { return ", nodeSelectors: [{matchLabels: {name: " + node + "}}]" }
	all := []string{"birch", "cedar", "elm"}
	for name, c := range map[string]struct {
		before, now string
		want        []string
	}{
		"one node":                        {broken, broken + on("birch"), all[:1]},
		"one node, for a missing Secret":  {broken, ", passwordSecret: {name: none}" + on("birch"), all[:1]},
		"and those of the version in use": {on("cedar"), broken + on("birch"), all[:2]},
		"all, if that version is for all": {"", broken + on("birch"), all},
		"all, if it has no selectors":     {on("cedar"), broken, all},
		"all, if they cannot be read":     {on("cedar"), unreadable, all},
	} {
		before := config.Load(cluster(t, doc("BGPPeer", "top", router+c.before)))
		result := after(before.Memory, cluster(t, doc("BGPPeer", "top", router+c.now)))
		if !config.Failed(result.Problems) {
			t.Fatalf("%s: no error among %v", name, result.Problems)
		}
		nodes := result.ErrorNodes[result.Problems[0].Object]
		got := slices.DeleteFunc(slices.Clone(all), func(node string) bool {
			return !nodes.Matches(map[string]string{"name": node})
		})
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the error concerns %v, want %v", name, got, c.want)
		}
	}
}
