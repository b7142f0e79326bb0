package controller_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// waitNamed waits until a Service that a file made holds these addresses, and its condition has all the parts.
func waitNamed(l *lab.Lab, name, addresses string, parts ...string) {
	l.Wait("Service "+name, func() error {
		service, err := l.Kube.CoreV1().Services("default").Get(context.Background(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var held []string
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			held = append(held, ingress.IP)
		}
		c := meta.FindStatusCondition(service.Status.Conditions, v1alpha1.ReadyCondition)
		if c == nil || strings.Join(held, " ") != addresses {
			return fmt.Errorf("it holds %v, not %q, with the condition %v", held, addresses, c)
		}
		for _, part := range parts {
			if !strings.Contains(c.Reason+": "+c.Message, part) {
				return fmt.Errorf("want %q in %v", part, c)
			}
		}
		return nil
	})
}

// sampleResults has, for each sample that holds a Service, a check of the result that its first line gives.
var sampleResults = map[string]func(*lab.Lab){
	"bad-pool-beside-good-pool": func(l *lab.Lab) {
		l.WaitVerdict(lab.Pools, l.Namespace, "cellar", "False", "259")
		waitNamed(l, "shop", "10.77.0.200")
	},
	"deleted-service-pinned-heir": func(l *lab.Lab) {
		waitNamed(l, "old", "10.77.0.204")
		l.Kubectl("delete", "service", "old", "--wait=false")
		waitNamed(l, "shop", "", "default/old, which is deleted", "service.kubernetes.io/load-balancer-cleanup")
		_, fix, _ := strings.Cut(l.WaitFindings("AddressHeld Service/default/shop").Fix, "remove it: ")
		l.Shell(fix)
		waitNamed(l, "shop", "10.77.0.204")
	},
	"dual-stack-pins-ipv4-in-spec": func(l *lab.Lab) { waitNamed(l, "shop", "10.77.0.204 fd77::100") },
	"external-ip-of-cluster-ip-service": func(l *lab.Lab) {
		waitNamed(l, "shop", "10.77.0.201")
		l.WaitCounts("attic", "assigned 1+0, available 8+0")
	},
	"service-cilium-address": func(l *lab.Lab) {
		waitNamed(l, "shop", "10.77.0.204")
		l.Kubectl("annotate", "service", "shop", "--overwrite", "lbipam.cilium.io/ips=10.77.0.205")
		waitNamed(l, "shop", "10.77.0.204", "lbipam.cilium.io/ips is ignored", "metallb.io/loadBalancerIPs")
	},
	"service-cilium-sharing-key": func(l *lab.Lab) {
		waitNamed(l, "names-tcp", "10.77.0.200")
		waitNamed(l, "names-udp", "10.77.0.200")
	},
	"service-kube-vip-address": func(l *lab.Lab) { waitNamed(l, "shop", "10.77.0.204") },
	"service-openelb-address":  func(l *lab.Lab) { waitNamed(l, "shop", "10.77.0.204") },
	"shared-key-follows-pinned": func(l *lab.Lab) {
		waitNamed(l, "shop", "10.77.0.204")
		waitNamed(l, "gate", "10.77.0.204")
	},
	"status-holds-all-node-addresses": func(l *lab.Lab) {
		l.Apply(podOn("shop", "birch"))
		waitNamed(l, "shop", "10.77.0.200", "Announced")
		l.WaitEvent("Service", "shop", "ClearAssignment", "10.77.0.11", "ServiceLB")
		l.Delete(podOn("shop", "birch"))
	},
	"dual-stack-in-two-pools": func(l *lab.Lab) { waitNamed(l, "shop", "10.77.0.200 fd77::100") },
	"only-pool-not-auto-assign": func(l *lab.Lab) {
		waitNamed(l, "shop", "", "AutoAssignOff")
		l.WaitEvent("Service", "shop", `pool "attic" has free addresses, but autoAssign is false`,
			"metallb.io/address-pool: attic")
	},
	"overlapping-pools-during-rename": func(l *lab.Lab) {
		l.WaitVerdict(lab.Pools, l.Namespace, "loft", "True", "attic")
		waitNamed(l, "shop", "10.77.0.200")
		l.Kubectl("delete", "-n", l.Namespace, "ipaddresspool/attic")
		l.WaitCounts("loft", "assigned 1+0, available 9+0")
		waitNamed(l, "shop", "10.77.0.200")
	},
	"pool-is-node-address": func(l *lab.Lab) {
		l.Apply(podOn("shop", "birch"))
		waitNamed(l, "shop", "10.77.0.11", "Announced", `node "birch"`, "kernel")
		l.Delete(podOn("shop", "birch"))
	},
	"pool-is-whole-lan": func(l *lab.Lab) {
		l.WaitVerdict(lab.Pools, l.Namespace, "attic", "True", "10.77.0.1 is the gateway", "10.77.0.11")
		// The lab's own hosts answer for .2, .3 and .4.
		l.Apply(podOn("shop", "birch"))
		waitNamed(l, "shop", "10.77.0.5", "Announced")
		l.WaitEvent("Service", "shop", "AddressConflict", "10.77.0.3", l.Backend.MAC.String())
		l.Delete(podOn("shop", "birch"))
	},
	"pool-without-advertisement": func(l *lab.Lab) {
		waitNamed(l, "shop", "10.77.0.200", "NoAdvertisement")
		l.WaitEvent("Service", "shop", "NoAdvertisement", "create an L2Advertisement")
	},
	"service-annotation-and-spec-agree": func(l *lab.Lab) { waitNamed(l, "shop", "10.77.0.204") },
	"service-old-annotation-prefix": func(l *lab.Lab) {
		waitNamed(l, "shop", "10.77.0.204")
		l.WaitEvent("Service", "shop", "deprecatedAnnotation", "metallb.universe.tf/address-pool")
	},
	"service-shared-local-different-pods": func(l *lab.Lab) {
		l.Apply(podOn("shop", "birch") + podOn("post", "cedar"))
		waitNamed(l, "shop", "10.77.0.203", "default/post")
		waitNamed(l, "post", "10.77.0.203", "default/shop")
		// Whichever got the address first is served.
		l.WaitPrints("kubectl get services shop post -o jsonpath='{..conditions[0].reason}'", 0,
			"Announced NoLocalEndpoint|NoLocalEndpoint Announced")
		l.Apply(podOn("post", "birch"))
		waitNamed(l, "shop", "10.77.0.203", "Announced")
		waitNamed(l, "post", "10.77.0.203", "Announced")
		l.Delete(podOn("shop", "birch") + podOn("post", "birch"))
	},
	"service-singular-annotation": func(l *lab.Lab) {
		waitNamed(l, "shop", "10.77.0.200", "metallb.universe.tf/loadBalancerIPs")
		l.WaitEvent("Service", "shop", "IgnoredAnnotation", "metallb.universe.tf/loadBalancerIPs")
	},
}

func podOn(service, node string) string {
	return fmt.Sprintf(`---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, namespace: default, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
endpoints: [{addresses: [10.244.0.9], nodeName: %s}]
`, service, node)
}

func TestSamplesThatHoldServices(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoKubeProxy())
	for _, name := range slices.Sorted(maps.Keys(sampleResults)) {
		l.Story(t, name, func(t *testing.T) {
			sample, err := os.ReadFile(lab.Path("internal/config/testdata/configs/" + name + ".yaml"))
			if err != nil {
				t.Fatal(err)
			}
			// The samples reuse names. A controller that starts afresh cannot still be seeing the last one's pools.
			l.Controller.Stop()
			l.Apply(string(sample))
			// kubectl apply drops a status.
			if _, status, has := strings.Cut(string(sample), "\nstatus:"); has {
				l.Kubectl("patch", "service", "shop", "--subresource=status", "-p", "status:"+status)
			}
			l.Controller.Start()
			sampleResults[name](l)
			_, err = l.TryKubectl(string(sample), "delete", "--ignore-not-found", "--wait=false", "-f", "-")
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

func waitReportCount(l *lab.Lab, resource string, want int) {
	l.Wait(fmt.Sprint(want, " ", resource), func() error {
		reports, err := lab.List[metav1.PartialObjectMetadata](l, v1beta1.GroupVersion.WithResource(resource), "")
		if err == nil && len(reports) != want {
			err = fmt.Errorf("there are %d", len(reports))
		}
		return err
	})
}

const refusingRouter = `---
{apiVersion: metallb.io/v1beta1, kind: BGPAdvertisement, metadata: {name: routed}, spec: {ipAddressPools: [routed]}}
---
{apiVersion: metallb.io/v1beta2, kind: BGPPeer, metadata: {name: router},
  spec: {myASN: 64512, peerASN: 64513, peerAddress: 10.77.0.1}}
---
{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: lan}, spec: {ipAddressPools: [lan, far]}}
`

func TestConditionFollowsTheSpeakers(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy(), lab.NoRoles(), lab.SpeakerFlags("--lease-duration=6s"))
	speaker := l.Nodes[0].Speaker
	l.Apply(lab.AddressPool("lan", "addresses: [10.77.0.200-255], autoAssign: false") + refusingRouter +
		lab.AddressPool("far", "addresses: [10.77.9.0/24]") + lab.AddressPool("routed", "addresses: [10.77.8.0/24]"))
	l.Controller.Start()
	web := l.Service("web", lab.IPv4Only(), lab.Pinned("10.77.0.200"), lab.Endpoints())
	broadcast := l.Service("broadcast", lab.IPv4Only(), lab.Pinned("10.77.0.255"))

	l.Story(t, "an address is provisional until it is announced", func(t *testing.T) {
		web.WaitCondition("NoSpeaker")
		broadcast.Addresses()
		speaker.Start()
		web.WaitCondition("NoEndpoints")
		if got := web.Get().Annotations[v1alpha1.ProvisionalAnnotation]; got != "10.77.0.200" {
			t.Fatalf("the provisional addresses are %q", got)
		}
		web.SetEndpoints(lab.Ready(nil))
		l.Kubectl("wait", "service/web", "--for=condition=fairlead.io/Ready", "--timeout="+lab.Patience.String())
		web.WaitCondition("Announced", "10.77.0.200 is announced on layer 2")
		if got, marked := web.Get().Annotations[v1alpha1.ProvisionalAnnotation]; marked {
			t.Fatalf("%s is still provisional", got)
		}
	})
	l.Story(t, "an address that proves to be the link's is taken back", func(t *testing.T) {
		waitPending(t, broadcast, "ReservedAddress", "broadcast address")
	})
	l.Story(t, "an address off the subnet is ready, with a warning", func(*testing.T) {
		far := l.Service("far", lab.IPv4Only(), lab.FromPool("far"))
		far.WaitCondition("Announced", "warning: 10.77.9.0 is outside the subnets")
		far.WaitEvent("OffSubnet")
	})
	l.Story(t, "a Service that no session carries quotes the peer's error", func(*testing.T) {
		routed := l.Service("routed", lab.IPv4Only(), lab.FromPool("routed"))
		routed.WaitCondition("NoBGPSession", `peer "router" of node "birch"`, "refused")
		routed.WaitEvent("NoBGPSession")
		waitReportCount(l, "servicebgpstatuses", 1)
	})
	l.Story(t, "a stranded address is still announced after both roles restart", func(*testing.T) {
		l.Delete(lab.AddressPool("lan", ""))
		web.WaitCondition("Announced", "stranded")
		waitControllerIdle(l)
		l.Controller.Restart()
		speaker.Restart()
		l.Owner(web)
		web.WaitCondition("Announced", "stranded")
	})
	l.Story(t, "a speaker that loses its Lease has its sessions cleared, and reports them again", func(*testing.T) {
		speaker.Freeze()
		l.Nodes[0].WaitReport("no session and no address", func(s v1alpha1.SpeakerStatus) bool {
			return len(s.Peers) == 0 && s.Sessions == "" && s.AnnouncedCount == 0 && len(s.Links) > 0
		})
		speaker.Thaw()
		l.Nodes[0].WaitReport("its session", func(s v1alpha1.SpeakerStatus) bool { return len(s.Peers) == 1 })
		web.WaitReady()
	})
	l.Story(t, "a node's own address is not Ready once the node has died", func(*testing.T) {
		l.Apply(lab.L2Pool("own", "10.77.0.11/32") + lab.L2Advertisement("own", "ipAddressPools: [own]"))
		own := l.Service("own", lab.IPv4Only(), lab.FromPool("own"))
		own.WaitCondition("Announced", "kernel")
		l.Nodes[0].PowerOff()
		own.WaitCondition("NodeDown", `10.77.0.11 is on eth0 of node "birch"`)
	})
	l.Story(t, "the reports of a speaker that has gone are deleted", func(*testing.T) {
		web.WaitCondition("NoSpeaker")
		web.WaitEvent("NoSpeaker")
		waitReportCount(l, "servicel2statuses", 0)
		waitReportCount(l, "servicebgpstatuses", 0)
	})
}
