package placement_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestEachNodeIsToldWhyItIsOutOrBehind(t *testing.T) {
	birch := labels.SelectorFromSet(labels.Set{"name": "birch"})
	for want, change := range map[string]func(*lanWorld){
		"out: no speaker has run":         func(w *lanWorld) { w.cedar.Speaker = nil },
		"out: its speaker is not running": func(w *lanWorld) { w.cedar.Lease = view.LeaseGone },
		`out: the nodeSelectors of L2Advertisement "w`: func(w *lanWorld) {
			w.pool.L2[0].NodeSelectors = config.Selectors{birch}
		},
		"out: it has the label": func(w *lanWorld) {
			w.cedar.Labels[placement.ExcludeLabel] = ""
		},
		"out: it has the condition NetworkUnavailable": func(w *lanWorld) { w.cedar.NetworkUnavailable = true },
		"out: it has no Ethernet interface":            func(w *lanWorld) { w.cedar.Speaker.Links = nil },
		"out: externalTrafficPolicy is Local":          func(w *lanWorld) { w.local(0, view.Ready, view.NoEndpoint) },
		"out: the Service has no ready endpoint": func(w *lanWorld) {
			w.local(0, view.NoEndpoint, view.NoEndpoint)
		},
		"out: 10.77.0.1 is the gateway": func(w *lanWorld) { w.fresh("10.77.0.1") },
		`out: the address is node "birch"'s own`: func(w *lanWorld) {
			w.addr = w.birch.Speaker.Links[0].Addresses[0].Addr()
		},
		"behind: the node is not Ready":         func(w *lanWorld) { w.cedar.Ready = false },
		"behind: its endpoints are terminating": func(w *lanWorld) { w.local(0, view.Ready, view.Terminating) },
		"behind: its link is not on": func(w *lanWorld) {
			w.cedar.Speaker.Links[0] = lanLink("eth0", "10.99.0.12/24")
		},
		"behind: its preferredNodeSelectors weight is 0, against 7": func(w *lanWorld) {
			w.pool.L2[0].Preferred = []config.Preference{{Weight: 7, Selector: birch}}
		},
	} {
		w := newLANWorld()
		change(w)
		cluster := placement.NewCluster(&config.Config{Pools: []*config.Pool{w.pool}}, map[string]*view.Node{
			"birch": w.birch, "cedar": w.cedar,
		})
		explanation := cluster.ExplainLayer2(w.addr, w.holders)
		got := "out: " + explanation.Out["cedar"] + ", behind: " + explanation.Behind["cedar"]
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
		if candidates := cluster.Layer2(w.addr, w.holders).Candidates; len(candidates)+len(explanation.Out) != 2 {
			t.Errorf("%s: the candidates %v and the nodes that are out, %v, do not add up",
				want, candidates, explanation.Out)
		}
	}
}
