package handover_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func ecmpConfig(nodes ...*lab.Node) string {
	config := `router id 10.77.0.1;
		protocol device {}
		protocol kernel { ipv4 { export where source = RTS_BGP; }; merge paths; }
		protocol kernel { ipv6 { export where source = RTS_BGP; }; merge paths; }
		template bgp nodes {
			local as 64600; passive; graceful restart off; error wait time 1, 2;
			ipv4 { import all; export none; }; ipv6 { import all; export none; };
		}
	`
	for _, node := range nodes {
		config += fmt.Sprintf("protocol bgp %s from nodes { neighbor %s as 64601; }\n", node, node.IPv4)
	}
	return config
}

func waitConnections(node *lab.Node, want int) {
	node.WaitReport(fmt.Sprint(want, " connections"), func(s v1alpha1.SpeakerStatus) bool {
		return s.HandOver != nil && s.HandOver.Connections != nil && int(*s.HandOver.Connections) == want
	})
}

// carried counts a Service's echo connections in a node's conntrack.
func carried(node *lab.Node, s *lab.Service) (count int) {
	for _, addr := range s.Addresses() {
		count += strings.Count(node.Run("conntrack", "--dump", "--proto=tcp", "--state=ESTABLISHED",
			"--orig-dst="+addr.String(), fmt.Sprint("--orig-port-dst=", s.Port+1)), "\n")
	}
	return count
}

// The router keeps no route through a restart here, so each change of nodes makes it hash every flow again.
func TestHandOverBehindECMP(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.K3s(), lab.LongLeases())
	birch, cedar, elm := l.Nodes[0], l.Nodes[1], l.Nodes[2]
	router := l.Gateway.AddRouter(lab.BIRD)
	router.Start(ecmpConfig(birch, cedar))
	l.Apply(lab.L2Pool("routed", "10.77.8.0/28, fd77:8::/124") + lab.BGPObject("BGPAdvertisement", "all", "") +
		lab.BGPObject("BGPPeer", "router",
			"myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, dualStackAddressFamily: true"))
	web := l.Service("web", lab.FromPool("routed"))
	local := l.Service("local", lab.FromPool("routed"), lab.Local(birch, cedar))
	for _, s := range []*lab.Service{web, local} {
		router.WaitReaches(s, birch, cedar)
		l.WaitProxied(s)
	}
	waitHandOver(l.Nodes...)
	toWeb, toLocal := l.Client.OpenTraffic(web), l.Client.Dial(local)
	mustEcho := func() {
		toWeb.Wake().MustEcho()
		toLocal.MustEcho()
	}

	l.Story(t, "a node joins, and a Local Service gains a node and loses one", func(*testing.T) {
		router.Change(ecmpConfig(l.Nodes...))
		local.SetEndpoints(lab.Ready(birch), lab.Ready(cedar), lab.Ready(elm))
		router.WaitReaches(web, l.Nodes...)
		router.WaitReaches(local, l.Nodes...)
		mustEcho()
		local.SetEndpoints(lab.Ready(birch), lab.Ready(cedar))
		router.WaitReaches(local, birch, cedar)
		mustEcho()
	})

	l.Story(t, "the speakers are upgraded in turn", func(*testing.T) {
		for _, node := range []*lab.Node{birch, cedar} {
			node.Speaker.Stop()
			router.WaitReaches(web, node.Others()...)
			mustEcho()
			node.Speaker.Start()
			router.WaitReaches(web, l.Nodes...)
			mustEcho()
		}
	})

	l.Story(t, "a cordon withdraws a node's routes, and its connections are counted", func(*testing.T) {
		waitHandOver(l.Nodes...)
		l.Kubectl("cordon", birch.Name)
		router.WaitReaches(web, cedar, elm)
		router.WaitReaches(local, cedar)
		mustEcho()
		waitConnections(birch, carried(birch, web)+carried(birch, local))
		toWeb.Close()
		waitConnections(birch, carried(birch, local))
		l.Kubectl("uncordon", birch.Name)
		router.WaitReaches(local, birch, cedar)
	})

	l.Story(t, "a node that dies takes only its own connections", func(t *testing.T) {
		own := carried(birch, local)
		birch.PowerOff()
		router.Change(ecmpConfig(cedar, elm))
		if broken := len(toLocal.Broken()); broken != own {
			t.Errorf("%d of %d connections broke, and the node had %d", broken, toLocal.Count(), own)
		}
	})

	l.Story(t, "a speaker leaves its tables to a successor, and none after an uninstall", func(t *testing.T) {
		cedar.Speaker.Stop()
		l.Kubectl("-n", l.Namespace, "delete", "daemonset", "speaker")
		elm.Speaker.Stop()
		for node, want := range map[*lab.Node]bool{cedar: true, elm: false} {
			if tables := node.Run("nft", "list", "tables"); strings.Contains(tables, "fairlead") != want {
				t.Errorf("%s has:\n%s", node, tables)
			}
		}
	})
}
