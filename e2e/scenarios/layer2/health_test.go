package layer2_test

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// twoRounds is long enough for two rounds of tests, and for what they find to be acted on.
const twoRounds = 8 * time.Second

func udpOnly(s *corev1.Service) {
	for _, port := range s.Spec.Ports {
		if port.Protocol == corev1.ProtocolUDP {
			s.Spec.Ports = []corev1.ServicePort{port}
		}
	}
}

// noFault fails the story if any speaker reports a fault during a period.
func noFault(l *lab.Lab, period time.Duration) {
	l.Holds(period, "no fault", func() error {
		if faults := l.Kubectl("get", "speakers", "-A", "-o", "jsonpath={..faults}"); strings.TrimSpace(faults) != "" {
			return fmt.Errorf("the speakers report %s", faults)
		}
		return nil
	})
}

// staysPut fails the story if an event moves one of the Services, or makes it not Ready for a moment, or has a speaker
// report a fault.
func staysPut(l *lab.Lab, services []*lab.Service, event func()) {
	owners, ready := map[*lab.Service]*lab.Node{}, map[*lab.Service]metav1.Condition{}
	for _, s := range services {
		owners[s], ready[s] = l.Owner(s), s.WaitCondition("Announced")
	}
	logged := map[*lab.Node]int{}
	for _, node := range l.Nodes {
		logged[node] = len(node.Speaker.Log())
	}
	wire := l.LAN.Capture()
	defer wire.Stop()
	event()
	for _, s := range services {
		wire.MustNotHaveMoved(s, owners[s])
	}
	l.Holds(0, "no fault", func() error {
		for _, node := range l.Nodes {
			if line := faultLine.FindString(node.Speaker.Log()[logged[node]:]); line != "" {
				return fmt.Errorf("%s logged %s", node, line)
			}
		}
		for _, s := range services {
			if now := s.WaitCondition("Announced"); !now.LastTransitionTime.Equal(new(ready[s].LastTransitionTime)) {
				return fmt.Errorf("%s was not Ready before %v", s.Name, now.LastTransitionTime)
			}
		}
		return nil
	})
}

// faultLine leaves out the warning that kube-proxy has been down for long, which is no fault.
var faultLine = regexp.MustCompile(`.*(NodeNotForwarding|BroadcastsLost|kube-proxy is down).*`)

func TestHealthUnderK3s(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.K3s(), lab.LongLeases())
	l.Apply(lab.DefaultPool)
	birch, cedar, elm := l.Nodes[0], l.Nodes[1], l.Nodes[2]

	l.Story(t, "tests reach no application, and pile up no conntrack entries", func(t *testing.T) {
		web := l.Service("quiet")
		testedOwner(l, web)
		noFault(l, twoRounds)
		for _, node := range l.Nodes {
			counters := node.Pod().Run("nstat", "-asz", "TcpPassiveOpens", "TcpAttemptFails")
			if !regexp.MustCompile(`TcpPassiveOpens +0 `).MatchString(counters) {
				t.Errorf("the pod on %s has accepted connections:\n%s", node, counters)
			}
			// An entry that was reset lasts 10 s. Any other would last minutes.
			entries := node.Run("conntrack", "--dump", "--proto=tcp", "--dport=80")
			if strings.Count(entries, " CLOSE ") == 0 || strings.Count(entries, "dport=80 ")-
				strings.Count(entries, " CLOSE ") > 4 {
				t.Errorf("%s has the entries:\n%s", node, entries)
			}
		}
		web.Delete()
	})

	l.Story(t, "the owner's overlay goes, and the pod is on another node", func(*testing.T) {
		web, remote := l.Service("web"), l.Service("remote")
		owner := testedOwner(l, remote)
		remote.SetEndpoints(lab.Ready(owner.Others()[0]))
		l.Client.Fetch(remote)
		owner.DeleteOverlay()
		mustLeave(l, remote, remote.Addresses(), owner)
		l.WaitFindings(`NodeNotForwarding.*not through node "` + owner.Name + `".*overlay`)
		owner.AddOverlay()
		l.WaitNoFinding("NodeNotForwarding")
		web.Delete()
		remote.Delete()
	})

	l.Story(t, "kube-proxy and its rules go, and the Service has only UDP", func(*testing.T) {
		dns := l.Service("dns", lab.IPv4Only(), lab.With(udpOnly))
		owner, server := testedOwner(l, dns), netip.AddrPortFrom(dns.Addresses()[0], dns.Port+1)
		owner.StopKubeProxy()
		owner.DeleteKubeProxyRules()
		began := time.Now()
		l.WaitUpTo(leaveLimit, "an answer", func() error { return l.Client.Knock("udp", server) })
		l.Logf("dark for %v", time.Since(began))
		l.WaitOwner(dns, owner.Others()...)
		l.WaitFindings("KubeProxyDown.*" + owner.Name)
		owner.StartKubeProxy()
		l.WaitNoFinding("KubeProxyDown")
		dns.Delete()
	})

	// Its rules still masquerade, so a test that it passed on to the new owner would come back as if it had served it.
	l.Story(t, "a node whose rules lead one Service to no pod stays blamed once the address leaves", func(*testing.T) {
		sound, broken := l.Service("sound"), l.Service("broken", lab.IPv4Only())
		l.WaitProxied(sound)
		owner := testedOwner(l, broken)
		l.Client.Fetch(broken)
		owner.Run("sh", "-ec", "iptables-save -t nat | grep -v 'default/broken.*-j DNAT' | iptables-restore")
		mustLeave(l, broken, broken.Addresses(), owner)
		blamed := func() error {
			faults := l.Kubectl("get", "speakers", "-A", "--field-selector=metadata.name!="+owner.Name,
				"-o", "jsonpath={..faults[*].node}")
			if !strings.Contains(faults, owner.Name) {
				return fmt.Errorf("no other speaker finds fault with %s", owner)
			}
			return nil
		}
		l.Wait("a fault", blamed)
		l.Holds(twoRounds, "the fault to last", blamed)
		broken.Delete()
		l.WaitNoFinding("NodeNotForwarding")
		sound.Delete()
	})

	l.Story(t, "kube-proxy's health is read on ::1, and on a node that is being deleted", func(*testing.T) {
		birch.StopKubeProxy()
		birch.WaitReport("kube-proxy down", func(s v1alpha1.SpeakerStatus) bool { return !s.KubeProxyHealthy })
		l.Kubectl("taint", "node", birch.Name, "ToBeDeletedByClusterAutoscaler:NoSchedule")
		birch.RestartKubeProxy("--healthz-bind-address=[::1]:10256")
		l.Wait("/healthz to fail", func() error {
			_, err := birch.Get(netip.MustParseAddrPort("[::1]:10256"), "/healthz")
			if !strings.HasPrefix(fmt.Sprint(err), "503") {
				return fmt.Errorf("it gave the error %w", err)
			}
			return nil
		})
		birch.WaitReport("kube-proxy healthy", func(s v1alpha1.SpeakerStatus) bool { return s.KubeProxyHealthy })
		l.Kubectl("taint", "node", birch.Name, "ToBeDeletedByClusterAutoscaler-")
	})

	l.Story(t, "a policy admits only clients", func(*testing.T) {
		web := l.Service("guarded", lab.Local(l.Nodes...))
		owner := testedOwner(l, web)
		for _, node := range l.Nodes {
			node.AdmitOnly(l.Client.IPv4, l.Client.IPv6)
		}
		staysPut(l, []*lab.Service{web}, func() {
			owner.StopKubeProxy()
			time.Sleep(twoRounds)
			owner.StartKubeProxy()
		})
		l.WaitProxied(web)

		// The Lease of a speaker that is stopped lasts a minute. Unproven, its addresses do not wait for that.
		conn := l.Client.Dial(web)
		owner.Speaker.Stop()
		mustLeave(l, web, web.Addresses(), owner)
		web.WaitEvent("nodeAssigned", "no test shows")
		owner.Speaker.Start()
		owner.Speaker.WaitReady()
		noFault(l, lab.Settling)
		conn.MustEcho()

		// In an upgrade the rest of the node is known to stay.
		owner = l.Owner(web)
		l.Kubectl("-n", l.Namespace, "rollout", "restart", "daemonset/speaker")
		wire := l.LAN.Capture()
		owner.Speaker.Stop()
		l.Keeps(2*lab.Settling, web, owner)
		owner.Speaker.Start()
		owner.Speaker.WaitReady()
		noFault(l, lab.Settling)
		wire.MustNotHaveMoved(web, owner)
		conn.MustEcho()
		web.Delete()
	})

	l.Story(t, "new connections avoid the pod of a dead node that owned no address", func(t *testing.T) {
		web, last := l.Service("spread"), l.Service("last", lab.Endpoints(lab.Ready(elm)))
		l.Kubectl("cordon", elm.Name)
		owner := l.WaitOwner(web, birch, cedar)
		l.WaitOwner(last, birch, cedar)
		testedOwner(l, web)
		elm.PowerOff()
		l.Client.MustConnect(web)
		owner.WaitReport("the death", func(s v1alpha1.SpeakerStatus) bool { return len(s.DeadNodes) > 0 })
		avoided := func() string { return owner.Run("nft", "list", "set", "inet", "fairlead_avoid", "addresses4") }
		if strings.Contains(avoided(), last.Addresses()[0].String()) {
			t.Errorf("a Service's last pod is avoided:\n%s", avoided())
		}
		elm.Boot()
		l.Wait("the pod to be used again", func() error {
			if page := l.Client.Fetch(web)[0]; page.Backend != "pod-on-elm" {
				return fmt.Errorf("%s answered, and %s has %s", page.Backend, owner, avoided())
			}
			return nil
		})
	})
}

func TestHealthByBGP(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.K3s(), lab.Nodes(2), lab.LongLeases())
	birch, cedar := l.Nodes[0], l.Nodes[1]
	router := l.Gateway.AddRouter(lab.BIRD)
	l.Apply(l.BGPExample("Fairlead: one router"))
	l.Apply(lab.BGPObject("BFDProfile", "quick", lab.PatientBFD))
	web := l.Service("web")
	router.Start(router.Documented("two nodes"))
	router.WaitReaches(web, birch, cedar)
	l.WaitProxied(web)
	goDark := func(node *lab.Node) {
		node.StopKubeProxy()
		node.DeleteKubeProxyRules()
	}

	l.Story(t, "a node without kube-proxy's rules withdraws its routes", func(t *testing.T) {
		goDark(birch)
		began := time.Now()
		router.WaitReaches(web, cedar)
		t.Logf("withdrawn after %v", time.Since(began))
		l.WaitFindings("KubeProxyDown.*birch")
		web.WaitReady()
	})

	l.Story(t, "speakers that start where no node has them keep the routes, and say why it is dark", func(*testing.T) {
		for _, node := range l.Nodes {
			node.Speaker.Kill()
		}
		goDark(cedar)
		for _, node := range l.Nodes {
			node.Speaker.Start()
		}
		l.WaitFindings("KubeProxyDown.*birch", "KubeProxyDown.*cedar")
		web.WaitCondition("KubeProxyDown")
		router.WaitReaches(web, birch, cedar)
		birch.StartKubeProxy()
		router.WaitReaches(web, birch)
		web.WaitReady()
		cedar.StartKubeProxy()
		router.WaitReaches(web, birch, cedar)
	})

	l.Story(t, "new connections avoid the pod of a dead node", func(*testing.T) {
		l.WaitNoFinding("KubeProxyDown")
		cedar.PowerOff()
		router.WaitReaches(web, birch)
		l.Client.MustConnect(web)
	})
}
