package handover_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// carried counts the echo connections to some Services in a node's conntrack.
func carried(node *lab.Node, services ...*lab.Service) (count int) {
	for _, s := range services {
		count += entries(node, s, "tcp", s.Port+1, "--state=ESTABLISHED")
	}
	return count
}

// ecmp is three nodes behind a router that hashes every flow again whenever its next hops change.
type ecmp struct {
	*lab.Lab
	router            *lab.Router
	birch, cedar, elm *lab.Node
	// web has the Cluster policy, and no pod on birch. local has the Local policy, as has single, with one pod.
	web, local, single *lab.Service
}

func TestHandOverBehindECMP(t *testing.T) { behindECMP(t, lab.K3s(), lab.LongLeases()) }

func TestSlowHandOverBehindECMPInNftablesMode(t *testing.T) { behindECMP(t, lab.LongLeases()) }

func behindECMP(t *testing.T, options ...lab.Option) {
	t.Parallel()
	l := lab.New(t, options...)
	e := &ecmp{Lab: l, router: l.Gateway.AddRouter(lab.BIRD), birch: l.Nodes[0], cedar: l.Nodes[1], elm: l.Nodes[2]}
	e.router.Start(lab.ECMPConfig(e.birch, e.cedar))
	l.Apply(lab.L2Pool("routed", "10.77.8.0/28, fd77:8::/124") + lab.BGPObject("BGPAdvertisement", "all", "") +
		lab.BGPObject("BGPPeer", "router",
			"myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, dualStackAddressFamily: true"))
	e.web = l.Service("web", lab.FromPool("routed"), lab.Endpoints(lab.Ready(e.cedar), lab.Ready(e.elm)))
	e.local = l.Service("local", lab.FromPool("routed"), lab.Local(l.Nodes...))
	e.single = l.Service("single", lab.FromPool("routed"), lab.Local(e.cedar))
	e.waitRoutes(e.birch, e.cedar)
	for _, s := range []*lab.Service{e.web, e.local, e.single} {
		l.WaitProxied(s)
	}
	waitHandOver(l.Nodes...)

	l.Story(t, "a node joins", e.nodeJoins)
	l.Story(t, "a Local Service loses a node and gains it", e.localChanges)
	l.Story(t, "the speakers are upgraded in turn, and a Service with one pod stays reachable", e.upgrade)
	l.Story(t, "a speaker that stops for another cause takes its routes along, and no connection", e.speakerStops)
	l.Story(t, "drain withdraws a node's routes, and ends with its last connection", e.drain)
	l.Story(t, "a cordon withdraws nothing while another node lacks hand-over", e.cordonWithoutHandOver)
	l.Story(t, "a node that dies takes only its own connections", e.nodeDies)
	l.Story(t, "a speaker leaves its tables to a successor, and none after an uninstall", e.uninstall)
}

func (e *ecmp) waitRoutes(nodes ...*lab.Node) {
	e.router.WaitReaches(e.web, nodes...)
	e.router.WaitReaches(e.local, nodes...)
}

// open opens connections under both policies, and returns the check that they all still work.
func (e *ecmp) open() (mustEcho func()) {
	toWeb, toLocal := e.Client.OpenTraffic(e.web), e.Client.OpenTraffic(e.local)
	return func() {
		toWeb.Wake().MustEcho()
		toLocal.Wake().MustEcho()
	}
}

func (e *ecmp) nodeJoins(*testing.T) {
	mustEcho := e.open()
	e.router.Change(lab.ECMPConfig(e.Nodes...))
	e.waitRoutes(e.Nodes...)
	mustEcho()
}

func (e *ecmp) localChanges(*testing.T) {
	before := e.Client.OpenTraffic(e.local)
	e.local.SetEndpoints(lab.Ready(e.cedar), lab.Ready(e.elm))
	e.router.WaitReaches(e.local, e.cedar, e.elm)
	before.Wake().MustEcho()
	between := e.Client.OpenTraffic(e.local)
	e.local.SetEndpoints(lab.Ready(e.birch), lab.Ready(e.cedar), lab.Ready(e.elm))
	e.waitRoutes(e.Nodes...)
	before.MustEcho()
	between.Wake().MustEcho()
}

func (e *ecmp) upgrade(t *testing.T) {
	mustEcho := e.open()
	e.router.WaitReaches(e.single, e.cedar)
	routes := e.router.LogRoutes(e.single.Addresses()...)
	e.Kubectl("-n", e.Namespace, "rollout", "restart", "daemonset/speaker")
	for _, node := range e.Nodes {
		node.Speaker.Stop()
		if node == e.cedar {
			// An image may take longer to pull than the 9 s for which a router waits after a crash.
			e.Holds(11*time.Second, "the one pod's routes to stay", func() error {
				return e.router.Reaches(e.single.Addresses(), e.cedar)
			})
		}
		e.Client.Fetch(e.single)
		node.Speaker.Start()
		node.Speaker.WaitReady()
	}
	e.waitRoutes(e.Nodes...)
	mustEcho()
	if changes := routes.Changes(); len(changes) > 0 {
		t.Errorf("the routes to the one pod changed: %v", changes)
	}
}

// speakerStops is also an upgrade behind a router that cannot keep routes, and the start of a reboot with no drain.
func (e *ecmp) speakerStops(*testing.T) {
	mustEcho := e.open()
	e.birch.Speaker.Stop()
	e.waitRoutes(e.cedar, e.elm)
	mustEcho()
	e.birch.Speaker.Start()
	e.waitRoutes(e.Nodes...)
	mustEcho()
}

func (e *ecmp) drain(t *testing.T) {
	waitHandOver(e.Nodes...)
	toWeb, toLocal := e.Client.OpenTraffic(e.web), e.Client.OpenTraffic(e.local)
	drain := e.StartFairlead("drain", e.birch.Name)
	e.waitRoutes(e.cedar, e.elm)
	toWeb.Wake().MustEcho()
	toLocal.Wake().MustEcho()
	drain.WaitLog(fmt.Sprintf("0 addresses, 0 routes, %d connection", carried(e.birch, e.web, e.local)))
	toWeb.Close()
	e.Wait("its count to fall", func() error {
		want := fmt.Sprintf("routes, %d connection", carried(e.birch, e.local))
		if !strings.Contains(drain.Log(), want) {
			return fmt.Errorf("there is no %q in:\n%s", want, drain.Log())
		}
		return nil
	})
	if toLocal.Close(); drain.WaitExit() != 0 {
		t.Errorf("it has failed:\n%s", drain.Log())
	}
	t.Log("\n" + drain.Log())
	e.Kubectl("uncordon", e.birch.Name)
	e.waitRoutes(e.Nodes...)

	e.WaitPrints("fairlead drain --timeout 2s cedar", 1, `default/single .* stays: a router would have no route`)
	e.router.WaitReaches(e.single, e.cedar)
	e.Kubectl("uncordon", e.cedar.Name)
	e.waitRoutes(e.Nodes...)
}

func (e *ecmp) cordonWithoutHandOver(*testing.T) {
	e.elm.Speaker.Without = []corev1.Capability{"NET_ADMIN"}
	e.elm.Speaker.Restart()
	e.WaitPrints("fairlead status", 0, "^elm Running .* off")
	e.waitRoutes(e.Nodes...)
	e.WaitPrints("fairlead drain --timeout 2s birch", 1, `default/web .* stays: .*hand-over does not work`)
	e.Holds(0, "the routes to stay", func() error { return e.router.Reaches(e.web.Addresses(), e.Nodes...) })
	e.Kubectl("uncordon", e.birch.Name)
	e.elm.Speaker.Without = nil
	e.elm.Speaker.Restart()
	e.waitRoutes(e.Nodes...)
	waitHandOver(e.Nodes...)
}

func (e *ecmp) nodeDies(t *testing.T) {
	open, own := map[*lab.Service]*lab.Connections{}, map[*lab.Service]int{}
	for _, s := range []*lab.Service{e.web, e.local} {
		open[s] = e.Client.Dial(s)
		own[s] = carried(e.birch, s)
	}
	e.birch.PowerOff()
	// This spares the wait for the router's hold time.
	e.router.Change(lab.ECMPConfig(e.cedar, e.elm))
	for s, connections := range open {
		if broken := len(connections.Broken()); broken != own[s] {
			t.Errorf("%d of %d connections to %s broke; the node had %d", broken, connections.Count(), s.Name, own[s])
		}
	}
}

func (e *ecmp) uninstall(t *testing.T) {
	e.cedar.Speaker.Stop()
	e.Kubectl("-n", e.Namespace, "delete", "daemonset", "speaker")
	e.elm.Speaker.Stop()
	for node, want := range map[*lab.Node]bool{e.cedar: true, e.elm: false} {
		if tables := node.Run("nft", "list", "tables"); strings.Contains(tables, "fairlead") != want {
			t.Errorf("%s has:\n%s", node, tables)
		}
	}
}
