package layer2_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// leaveLimit is several times what any move here takes, and shorter than the Lease of a speaker that got SIGTERM.
const leaveLimit = 30 * time.Second

// testedOwner waits until the owner's watchers have seen it forward. A fault that came sooner would be a second fault.
func testedOwner(l *lab.Lab, s *lab.Service) *lab.Node {
	l.WaitProxied(s)
	owner := l.Owner(s)
	l.WaitWatched(owner.NIC)
	l.Keeps(lab.Settling, s, owner)
	return owner
}

// mustLeave waits until the client's own cache points past a node, and its connections get through.
func mustLeave(l *lab.Lab, s *lab.Service, addresses []netip.Addr, from *lab.Node) *lab.Node {
	began := time.Now()
	l.WaitUpTo(leaveLimit, "the addresses to leave "+from.Name, func() error {
		for _, addr := range addresses {
			if node := l.Client.CachedNode(addr); !slices.Contains(from.Others(), node) {
				return fmt.Errorf("the client has %s at %v", addr, node)
			}
		}
		return nil
	})
	l.Logf("the addresses left %s after %v", from, time.Since(began))
	l.Client.Fetch(s)
	return l.WaitOwner(s, from.Others()...)
}

func TestNodeThatDoesNotServe(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LongLeases())
	l.Apply(lab.DefaultPool)
	web := l.Service("web")
	addresses := web.Addresses()
	// leaves inflicts a fault on the owner, which returns how to undo it.
	leaves := func(inflict func(owner *lab.Node) (undo func())) {
		owner := testedOwner(l, web)
		l.Client.Fetch(web)
		undo := inflict(owner)
		successor := mustLeave(l, web, addresses, owner)
		web.WaitReady()
		undo()
		l.WaitOwner(web, successor)
	}

	l.Story(t, "restarts of kube-proxy and the speaker move nothing, even if an application refuses", func(*testing.T) {
		refusing := l.Service("refusing", lab.Endpoints(lab.Ready(l.Nodes[0])))
		l.Nodes[0].Nft(`table inet refuse { chain forward {
			type filter hook forward priority -10
			oifname cni0 meta l4proto tcp reject with tcp reset
		}; }`)
		owner, refusingOwner, wire := testedOwner(l, web), l.Owner(refusing), l.LAN.Capture()
		for _, node := range l.Nodes {
			node.StopKubeProxy()
		}
		l.Keeps(2*lab.Settling, web, owner)
		for _, node := range l.Nodes {
			node.StartKubeProxy()
		}
		owner.Speaker.Stop()
		l.Keeps(lab.Settling, web, owner)
		owner.Speaker.Start()
		owner.Speaker.WaitReady()
		wire.MustNotHaveMoved(web, owner)
		wire.MustNotHaveMoved(refusing, refusingOwner)
		refusing.Delete()
		l.Nodes[0].Nft("delete table inet refuse")
	})

	for signal, stop := range map[string]func(*lab.Role){
		"SIGTERM": func(r *lab.Role) { r.Stop() }, "SIGKILL": func(r *lab.Role) { r.Kill() },
	} {
		l.Story(t, "Kubernetes is stopped by "+signal+", and the machine stays up", func(*testing.T) {
			leaves(func(owner *lab.Node) func() {
				stop(owner.Speaker)
				owner.StopKubeProxy()
				owner.DeleteKubeProxyRules()
				return func() {
					owner.StartKubeProxy()
					owner.Speaker.Start()
					owner.Speaker.WaitReady()
				}
			})
		})
	}

	l.Story(t, "the owner's ruleset is flushed, and kube-proxy stays healthy", func(*testing.T) {
		leaves(func(owner *lab.Node) func() {
			owner.Nft("flush ruleset")
			return func() {
				l.WaitFindings("NodeNotForwarding.*" + owner.Name + ".*has no rule")
				owner.StopKubeProxy()
				owner.StartKubeProxy()
				l.WaitNoFinding("NodeNotForwarding|KubeProxyDown")
			}
		})
	})

	l.Story(t, "the owner stops forwarding", func(*testing.T) {
		leaves(func(owner *lab.Node) func() {
			owner.Sysctl("net.ipv4.ip_forward", "0")
			return func() {
				l.WaitFindings("NodeNotForwarding.*" + owner.Name + ".*net.ipv4.ip_forward")
				owner.Forward()
				l.WaitNoFinding("NodeNotForwarding")
			}
		})
	})

	l.Story(t, "one Service gets no further on its owner, and only it moves", func(*testing.T) {
		other := l.Service("other")
		otherOwner, wire := testedOwner(l, other), l.LAN.Capture()
		leaves(func(owner *lab.Node) func() {
			owner.Nft(`table inet gap { chain in {
				type filter hook prerouting priority -110
				ip daddr %s drop
			}; }`, addresses[0])
			return func() {
				other.WaitReady()
				owner.Nft("delete table inet gap")
				l.WaitNoFinding("NodeNotForwarding")
			}
		})
		wire.MustNotHaveMoved(other, otherOwner)
		other.Delete()
	})

	l.Story(t, "kube-proxy is gone with its rules", func(*testing.T) {
		leaves(func(owner *lab.Node) func() {
			owner.StopKubeProxy()
			owner.DeleteKubeProxyRules()
			return func() {
				l.WaitFindings("KubeProxyDown.*" + owner.Name + ".*kube-proxy")
				web.WaitEvent("nodeAssigned", "from node "+owner.Name)
				owner.StartKubeProxy()
				l.WaitNoFinding("KubeProxyDown")
			}
		})
	})

	l.Story(t, "kube-proxy is gone, and the owner's own connections get through another node", func(*testing.T) {
		leaves(func(owner *lab.Node) func() {
			for _, addr := range addresses {
				owner.IP("neighbour replace %s dev eth0 lladdr %s nud stale", addr, owner.Others()[0].MAC)
			}
			owner.StopKubeProxy()
			owner.DeleteKubeProxyRules()
			return func() {
				owner.StartKubeProxy()
				l.WaitNoFinding("KubeProxyDown")
			}
		})
	})

	l.Story(t, "kube-proxy is gone, and its rules point to a pod that has gone too", func(*testing.T) {
		pod := l.Owner(web).Others()[0]
		web.SetEndpoints(lab.Ready(pod))
		leaves(func(owner *lab.Node) func() {
			owner.StopKubeProxy()
			web.SetEndpoints(lab.Ready(nil))
			pod.Nft("table inet gone { chain forward { type filter hook forward priority -10; oifname cni0 drop; }; }")
			return func() {
				pod.Nft("delete table inet gone")
				owner.StartKubeProxy()
				l.WaitNoFinding("KubeProxyDown")
			}
		})
	})

	l.Story(t, "the switch answers ARP for a dead node", func(*testing.T) {
		leaves(func(owner *lab.Node) func() {
			forget := l.LAN.CacheARP(map[netip.Addr]lab.MAC{addresses[0]: owner.MAC})
			owner.PowerOff()
			return func() {
				forget()
				owner.PowerOn()
			}
		})
	})

	l.Story(t, "the owner receives no broadcasts", func(*testing.T) {
		leaves(func(owner *lab.Node) func() { return owner.DropBroadcasts() })
	})

	l.Story(t, "with nowhere to move, the condition names the cause", func(*testing.T) {
		only := l.Owner(web)
		local := l.Service("local", lab.Local(only))
		l.WaitWatched(l.WaitOwner(local, only).NIC)
		local.WaitReady()
		undo := only.DropBroadcasts()
		local.WaitCondition("BroadcastsLost", only.Name)
		undo()
		local.WaitReady()
		local.Delete()
	})

	// This is last, because the node's connection to the API server takes long to recover.
	l.Story(t, "a firewall drops all IP into the owner", func(*testing.T) {
		leaves(func(owner *lab.Node) func() {
			owner.DropIncomingIP()
			return func() { l.Keeps(lab.Settling, web, l.Owner(web)) }
		})
	})
}
