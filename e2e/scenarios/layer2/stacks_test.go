package layer2_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// The Leases outlast these tests, so an address that leaves a node does so on the evidence of the wire.

func TestSlowHealthWhereTestsAreRefused(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.K3s(), lab.LongLeases())
	l.Apply(lab.DefaultPool)

	killAll := func(guard string, guarded func() *lab.Service) {
		l.Story(t, guard+", and k3s-killall.sh runs", func(*testing.T) {
			web := guarded()
			for _, stop := range []func(*lab.Role){func(r *lab.Role) { r.Stop() }, (*lab.Role).Kill} {
				owner := testedOwner(l, web)
				noFault(l, twoRounds)
				l.Client.Fetch(web)
				stop(owner.Speaker)
				// As under MetalLB, the speaker's end is enough. The rules may last for seconds more.
				mustLeave(l, web, web.Addresses(), owner)
				undo := owner.ClearKubernetes()
				l.Client.Fetch(web)
				web.WaitReady()
				undo()
				l.WaitProxied(web)
				owner.Speaker.Start()
				owner.Speaker.WaitReady()
			}
			web.Delete()
		})
	}
	killAll("source ranges admit only clients", func() *lab.Service {
		return l.Service("ranges", lab.OnlyFrom(l.Client))
	})
	killAll("a policy admits only clients", func() *lab.Service {
		for _, node := range l.Nodes {
			node.AdmitOnly(l.Client.IPv4, l.Client.IPv6)
		}
		return l.Service("policy", lab.Local(l.Nodes...))
	})

	services := []*lab.Service{l.Service("guarded", lab.OnlyFrom(l.Client))}
	for i := range 6 {
		services = append(services, l.Service(fmt.Sprint("open", i)))
	}
	l.WaitProxied(services[6])
	l.WaitNoFinding("NodeNotForwarding|KubeProxyDown")
	owner := testedOwner(l, services[0])

	l.Story(t, "one of seven Services refuses tests, and every kube-proxy restarts", func(*testing.T) {
		staysPut(l, services, func() {
			for _, node := range l.Nodes {
				node.StopKubeProxy()
			}
			time.Sleep(twoRounds)
			for _, node := range l.Nodes {
				node.StartKubeProxy()
			}
			time.Sleep(twoRounds)
		})
	})

	l.Story(t, "one of seven Services refuses tests, and k3s-killall.sh runs", func(*testing.T) {
		l.Client.Fetch(services[0])
		owner.Speaker.Stop()
		owner.ClearKubernetes()
		mustLeave(l, services[0], services[0].Addresses(), owner)
	})
}

func TestSlowHealthMakesNoFalseMove(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.K3s(), lab.LongLeases())
	l.Apply(lab.DefaultPool)
	birch, cedar := l.Nodes[0], l.Nodes[1]
	services := []*lab.Service{
		l.Service("web"), l.Service("local", lab.Local(l.Nodes...)),
		l.Service("on-birch", lab.Endpoints(lab.Ready(birch))), l.Service("on-cedar", lab.Endpoints(lab.Ready(cedar))),
	}
	l.WaitProxied(services[3])
	l.WaitNoFinding("NodeNotForwarding")
	owner := testedOwner(l, services[0])
	story := func(name string, event func()) {
		l.Story(t, name, func(*testing.T) {
			staysPut(l, services, event)
			l.Client.Fetch(services[0])
		})
	}

	story("one application refuses, and another is too slow for most connections", func() {
		const rule = "table inet app { chain in { type filter hook input priority 0; tcp flags syn %s; }; }"
		birch.Pod().Nft(rule, "reject with tcp reset")
		cedar.Pod().Nft(rule, "numgen random mod 100 < 80 drop")
		time.Sleep(2 * twoRounds)
		birch.Pod().Nft("delete table inet app")
		cedar.Pod().Nft("delete table inet app")
	})

	story("the switch loses 20% of all frames", func() {
		undo := l.LAN.Lose(20)
		time.Sleep(4 * twoRounds)
		undo()
	})

	story("the API server is down, and meanwhile a kube-proxy restarts", func() {
		l.API.Stop()
		time.Sleep(twoRounds)
		owner.RestartKubeProxy()
		time.Sleep(twoRounds)
		l.API.Start()
		time.Sleep(twoRounds)
	})

	story("a firewall drops all IP for 1.5 s while it restarts", func() {
		// The kernel ends it, so that a busy machine cannot make it longer.
		owner.Nft(`table inet restart {
			set closed { type ifname; timeout 1500ms; elements = { eth0 }; }
			chain in {
				type filter hook prerouting priority -400
				icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
				iifname @closed drop
			}
		}`)
		time.Sleep(twoRounds)
	})

	// Both firewalls get what k3s's documentation asks for, and nothing for Fairlead.
	story("ufw starts, reloads and restarts", func() {
		for _, node := range l.Nodes {
			node.UFW("allow 8472/udp", "allow from 10.244.0.0/16", "allow from fd44::/16", "enable")
		}
		time.Sleep(twoRounds)
		owner.UFW("reload", "disable", "enable")
		time.Sleep(twoRounds)
		for _, node := range l.Nodes {
			node.UFW("disable")
		}
	})

	// firewalld 1.3 empties iptables whenever it starts, stops or reloads. In iptables mode that is no false alarm.
	firewalld := owner.StartFirewalld()
	firewalld.Cmd("--permanent --add-port=8472/udp",
		"--permanent --zone=trusted --add-source=10.244.0.0/16 --add-source=fd44::/16")
	l.Story(t, "firewalld takes kube-proxy's iptables rules away", func(*testing.T) {
		owner.StopKubeProxy() // or it would put them back at some time within 30 s
		firewalld.Cmd("--reload")
		l.WaitOwner(services[0], owner.Others()...)
		l.Client.Fetch(services[0])
		owner.UseNFTables()
		l.WaitProxied(services[3])
		l.WaitNoFinding("NodeNotForwarding|KubeProxyDown")
		l.WaitPrints("fairlead move web --to "+owner.Name, 0)
		testedOwner(l, services[0])
	})

	story("firewalld reloads and restarts, beside kube-proxy in nftables mode", func() {
		firewalld.Cmd("--reload")
		time.Sleep(twoRounds)
		firewalld.Restart()
		time.Sleep(twoRounds)
	})

	l.Story(t, "behind firewalld, tests still show that the node serves without its speaker", func(*testing.T) {
		staysPut(l, services[:1], func() {
			owner.Speaker.Stop()
			time.Sleep(twoRounds)
			owner.Speaker.Start()
			owner.Speaker.WaitReady()
		})
	})
}

func TestSlowHealthUnderEBPF(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.EBPF(), lab.LongLeases(), lab.NoRoles())
	l.Apply(lab.DefaultPool)
	l.Controller.Start()
	web := l.Service("web")
	l.TranslateLikeEBPF(web)
	for _, node := range l.Nodes {
		node.Speaker.Start()
	}
	owner := testedOwner(l, web)

	l.Story(t, "nothing misses kube-proxy, and a speaker restarts with no move", func(*testing.T) {
		staysPut(l, []*lab.Service{web}, func() {
			time.Sleep(twoRounds)
			owner.Speaker.Stop()
			time.Sleep(twoRounds)
			owner.Speaker.Start()
			owner.Speaker.WaitReady()
		})
		l.Client.Fetch(web)
		l.WaitNoFinding("KubeProxyDown")
	})

	l.Story(t, "the owner's programs are detached", func(*testing.T) {
		owner.Nft("flush ruleset netdev")
		mustLeave(l, web, web.Addresses(), owner)
		l.WaitFindings("NodeNotForwarding.*" + owner.Name)
		web.WaitReady()
	})
}
