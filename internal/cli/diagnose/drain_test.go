package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"
)

func TestNodeIsDrainedOnlyWhenNothingIsLeft(t *testing.T) {
	const (
		none  = "handOver: {enabled: true, connections: 0}"
		noCap = "handOver: {enabled: false, 'off': {reason: NoNetAdmin}}"
	)
	web := announced("web", "10.0.0.200")
	for name, test := range map[string]struct {
		report  string
		objects []string
		drained bool
		staying string
	}{
		"nothing is left":          {report: none, drained: true},
		"it is not cordoned":       {report: none, objects: []string{node("birch", "")}},
		"a connection is left":     {report: "handOver: {enabled: true, connections: 1}"},
		"they are being counted":   {report: "handOver: {enabled: true}"},
		"it has only just started": {report: "handOver: {enabled: false, 'off': {reason: HandOverUntested}}"},
		"it can be handed none":    {report: noCap, drained: true},
		"a route is left":          {report: none + ", peers: [{name: a, state: Established, prefixesSent: 1}]"},
		"its speaker has gone": {
			report: "announcedCount: 1", objects: []string{speakerLease("birch", -time.Minute)}, drained: true,
		},
		"its speaker has gone, and it is still passed packets": {objects: []string{
			speakerLease("birch", -time.Minute),
			speaker("cedar", "handOver: {enabled: true, inProgress: [{from: birch, count: 1, addresses: []}]}"),
		}, report: none},
		"an address is about to leave": {report: none + ", announcedCount: 1", objects: web},
		"the other node has no hand-over": {
			report: none + ", announcedCount: 1", objects: slices.Concat(web, []string{speaker("cedar", noCap)}),
			staying: "default/web 10.0.0.200 .*hand-over does not work",
		},
		"it has the only pod": {
			report:  none + ", announcedCount: 1",
			objects: slices.Concat(web, []string{service("web", "10.0.0.200", "externalTrafficPolicy: Local")}),
			staying: "no other node is as well placed; cedar: externalTrafficPolicy is Local",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, node("birch", "unschedulable: true"), speaker("birch", test.report))
			c.apply(speaker("cedar", none))
			c.apply(test.objects...)
			d, err := c.read().Drain("birch")
			if err != nil || d.Drained != test.drained || (len(d.Staying) > 0) != (test.staying != "") ||
				!regexp.MustCompile(test.staying).MatchString(fmt.Sprint(d.Staying)) {
				t.Errorf("got %+v and %v", d, err)
			}
		})
	}
}

func TestNodesThatDoNotReachEachOtherNeedForce(t *testing.T) {
	unreached := func(node string) string { return "handOver: {enabled: true, unreached: [" + node + "]}" }
	c := newCluster(t, announced("web", "10.0.0.200")...)
	for cedarLacks, advice := range map[string]string{"birch": "advice NodesApart Node/birch: .* and cedar", "": ""} {
		c.apply(speaker("birch", unreached("cedar")), speaker("cedar", unreached(cedarLacks)))
		s := c.read()
		mustFind(t, s.Examine(t.Context()).Advice, advice)
		plan, err := s.PlanMove(t.Context(), s.verdicts[0].Record.Key, "cedar")
		if err != nil || plan.Moves[0].BreaksConnections != (advice != "") {
			t.Errorf("while cedar does not reach %q, it plans %+v: %v", cedarLacks, plan, err)
		}
	}
}
