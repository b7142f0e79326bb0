package handover_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestNodeMaintenance(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	shared := func(name string, port uint16) *lab.Service {
		return c.Service(name, lab.IPv4Only(), lab.Port(port), lab.Pinned("10.77.0.207"),
			lab.Annotated("metallb.io/allow-shared-ip", "key"))
	}
	mail, news, blog := shared("mail", 2500), shared("news", 1190), c.Service("blog")
	all := []*lab.Service{c.web, mail, news, blog}
	for _, s := range all {
		c.waitProxied(s)
		s.WaitReady()
	}
	// survives checks that the connections which are open before an event live through it.
	survives := func(event func()) {
		var open []*lab.Traffic
		for _, s := range []*lab.Service{c.web, mail} {
			open = append(open, c.Client.OpenTraffic(s))
		}
		event()
		for _, s := range []*lab.Service{c.web, mail} {
			c.waitClientUses(c.Owner(s), s)
		}
		for _, traffic := range open {
			traffic.Wake().MustEcho()
			traffic.Close()
		}
	}

	c.Story(t, "move takes shared and dual-stack addresses along, and pins nothing", func(t *testing.T) {
		survives(func() {
			for _, s := range []*lab.Service{c.web, mail, blog} {
				c.Fairlead("move", s.Name, "--to", c.birch.Name)
			}
			c.WaitPrints("fairlead move web --to cedar", 0, `default/web \(.*, .*\) moved from birch to cedar`)
			c.WaitPrints("fairlead move news --to cedar", 0, `default/news.*\(10.77.0.207\) moved from birch to cedar`)
			c.WaitOwner(c.web, c.cedar)
			c.WaitOwner(mail, c.cedar)
		})
		for _, s := range all {
			if to, left := s.Get().Annotations[v1alpha1.MoveAnnotation]; left {
				t.Errorf("%s still asks for %q", s.Name, to)
			}
		}
	})

	c.Story(t, "status hints at rebalance, which makes the fewest moves", func(t *testing.T) {
		c.Fairlead("move", "blog", "--to", "cedar")
		c.WaitPrints("fairlead status", 0, "Node cedar has all the layer 2 addresses. fairlead rebalance")
		if plan := c.Fairlead("rebalance", "--dry-run"); strings.Count(plan, "would move from cedar") != 2 {
			t.Errorf("the plan is:\n%s", plan)
		}
		c.Keeps(0, c.web, c.cedar)
		survives(func() { c.Fairlead("rebalance") })
		if owners := map[*lab.Node]bool{
			c.Owner(c.web): true,
			c.Owner(mail):  true,
			c.Owner(blog):  true,
		}; len(
			owners,
		) != 3 {
			t.Errorf("the owners are %v", owners)
		}
		c.WaitPrints("fairlead rebalance", 0, "spread as evenly as they can be")
	})

	c.Story(t, "a cordon moves the addresses, and shows; uncordoning moves nothing", func(*testing.T) {
		drained := c.Owner(c.web)
		var successor *lab.Node
		survives(func() {
			c.Kubectl("cordon", drained.Name)
			successor = c.WaitOwner(c.web, drained.Others()...)
		})
		c.web.WaitEvent("nodeAssigned", "from node "+drained.Name, "the node is cordoned")
		c.WaitPrints("fairlead status", 0, drained.Name+" Running, cordoned")
		c.WaitPrints("fairlead explain web", 0, drained.Name+" .*the node is cordoned")
		c.WaitPrints("fairlead move web --to "+drained.Name, 1, "cannot move to "+drained.Name+": the node is cordoned")
		c.Kubectl("uncordon", drained.Name)
		c.Keeps(lab.Settling, c.web, successor)
	})

	c.Story(t, "drain ends with the last connection through the node", func(t *testing.T) {
		drained := c.Owner(c.web)
		c.waitClientUses(drained, c.web)
		older := c.Client.Dial(c.web)
		left := fmt.Sprint(older.Count(), " connections")
		drain := c.StartFairlead("drain", drained.Name)
		drain.WaitLog("0 addresses, 0 routes, " + left)
		c.WaitPrints("fairlead status", 0, "^"+drained.Name+" Running, cordoned .* still carries "+left)
		c.WaitPrints("fairlead drain --timeout 1s "+drained.Name, 1, "^Not drained: .* still has .*"+left)
		if older.MustEcho(); !drain.Running() {
			t.Fatalf("it has ended:\n%s", drain.Log())
		}
		older.Close()
		if drain.WaitExit() != 0 {
			t.Errorf("it has failed:\n%s", drain.Log())
		}
		t.Log("\n" + drain.Log())
		c.WaitPrints("fairlead drain -o json "+drained.Name, 0, `"drained": true`, `"connections": 0`)
		c.Kubectl("uncordon", drained.Name)
	})

	c.Story(t, "move refuses a node that is no candidate, with the reason", func(*testing.T) {
		local := c.Service("local", lab.Local(c.elm))
		local.WaitReady()
		c.WaitPrints("fairlead move local --to birch", 1, "cannot move to birch: externalTrafficPolicy is Local")
		c.WaitPrints("fairlead move local", 1, "no other node that is as well placed as elm")
		c.WaitPrints("fairlead move web --to oak", 1, `there is no node "oak"`)
		c.WaitPrints("fairlead drain oak", 1, `there is no node "oak"`)
		c.WaitPrints("fairlead drain elm --timeout 2s", 1, `default/local .* stays: .*birch: externalTrafficPolicy`)
		c.Kubectl("uncordon", "elm")
		local.Delete()
	})

	c.Story(t, "powering off a drained node costs newer connections nothing", func(*testing.T) {
		drained := c.Owner(c.web)
		c.Kubectl("cordon", drained.Name)
		successor := c.WaitOwner(c.web, drained.Others()...)
		c.waitClientUses(successor, c.web)
		newer := c.Client.Dial(c.web)
		drained.PowerOff()
		c.Keeps(lab.Settling, c.web, successor)
		newer.MustEcho()
		drained.PowerOn()
		waitHandOver(c.Nodes...)
		c.Kubectl("uncordon", drained.Name)
	})

	c.Story(t, "without hand-over a cordon moves nothing, and a move needs --force", func(*testing.T) {
		owner := c.Owner(c.web)
		target := owner.Others()[0]
		target.Speaker.Without = []corev1.Capability{"NET_ADMIN"}
		target.Speaker.Restart()
		c.WaitPrints("fairlead status", 0, target.Name+" Running .* off")
		c.WaitPrints(fmt.Sprint("fairlead move web --to ", target), 1, "would break connections.*--force")
		c.Kubectl("cordon", owner.Name)
		c.Keeps(lab.Settling, c.web, owner)
		c.WaitPrints("fairlead drain --timeout 1s "+owner.Name, 1, `default/web .* stays: .*hand-over does not work`)
		c.Kubectl("uncordon", owner.Name)
		c.WaitPrints(fmt.Sprint("fairlead move web --force --to ", target), 0, "which broke its connections")
		c.WaitOwner(c.web, target)
	})
}
