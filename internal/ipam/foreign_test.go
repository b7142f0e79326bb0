package ipam

import "testing"

const (
	kubeVIP   = "kube-vip.io/loadbalancerIPs"
	ciliumKey = "lbipam.cilium.io/sharing-key"
)

var wide = newPool("wide", "10.0.0.1-10.0.0.9")

func TestOtherLoadBalancersAnnotations(t *testing.T) {
	testAllocations(t, map[string]allocationCase{
		"each one's address": {pools{wide}, services{
			newService("a", annotated(kubeVIP, "10.0.0.9")),
			newService("b", annotated("lbipam.cilium.io/ips", "10.0.0.8")),
			newService("c", annotated("io.cilium/lb-ipam-ips", "10.0.0.7")),
			newService("d", annotated("purelb.io/addresses", "10.0.0.6")),
			newService("e", annotated("eip.openelb.kubesphere.io/v1alpha1", "10.0.0.5")),
		}, "a=10.0.0.9 b=10.0.0.8 c=10.0.0.7 d=10.0.0.6 e=10.0.0.5"},
		"no fallback": {pools{wide}, services{
			newService("a", annotated(kubeVIP, "10.0.9.9")), newService("b", annotated(kubeVIP, "nonsense")),
		}, "a=AddressNotInPool b=InvalidRequest"},
		"kube-vip's request for DHCP": {
			pools{wide}, services{newService("a", annotated(kubeVIP, "0.0.0.0"))}, "a=10.0.0.1!IgnoredAnnotation",
		},
		"MetalLB's win": {pools{wide, both}, services{
			newService("a", annotated(kubeVIP, "10.0.0.9"), pinned("10.0.0.2")),
			newService("b", annotated(kubeVIP, "10.0.0.8"), fromPool("z-both")),
			newService("c", annotated(kubeVIP, "10.0.0.7"), fromPool("wide")),
			newService("d", annotated(kubeVIP, "10.0.0.6"), pinned("10.0.0.6")),
		}, "a=10.0.0.2!IgnoredAnnotation b=10.0.1.0!IgnoredAnnotation c=10.0.0.7 d=10.0.0.6"},
		"a Service that has an address keeps it": {pools{wide}, services{
			newService("a", annotated(kubeVIP, "10.0.0.9"), holding("wide", "10.0.0.1")),
			newService("b", annotated(kubeVIP, "nonsense"), holding("wide", "10.0.0.2")),
			newService("c", annotated(kubeVIP, "10.0.0.3"), holding("", "10.0.0.3")),
		}, "a=10.0.0.1!IgnoredAnnotation b=10.0.0.2!IgnoredAnnotation c=10.0.0.3"},
		"sharing keys hold within a namespace": {pools{wide}, services{
			newService("a", annotated(ciliumKey, "k"), port(1)),
			newService("b", annotated("io.cilium/lb-ipam-sharing-key", "k"), port(2)),
			newService("c", annotated("purelb.io/allow-shared-ip", "k"), port(3)),
			newService("d", sharing("k", "TCP", 4)),
			newService("e", annotated(ciliumKey, "k"), port(5), inNamespace("other")),
			newService("f", sharing("k", "TCP", 6), inNamespace("third")),
			newService("g", annotated(ciliumKey, "k"), sharing("own", "TCP", 7)),
		}, "a=10.0.0.1 b=10.0.0.1 c=10.0.0.1 d=10.0.0.1 e=10.0.0.2 f=10.0.0.3 g=10.0.0.4"},
	})
}

func TestNodeAddressesThatServiceLBLeft(t *testing.T) {
	left := holding("", "10.9.0.2", "10.9.0.12")
	testAllocations(t, map[string]allocationCase{
		"are replaced": {pools{lan}, services{
			newService("a", left), newService("b", left), newService("c", holding("", "10.9.0.12")),
		}, "a=10.0.0.1 b=10.0.0.2 c=10.0.0.3"},
		"also in a pool of the whole LAN": {
			pools{newPool("lan", "10.9.0.1-10.9.0.254")}, services{newService("a", left)}, "a=10.9.0.3",
		},
		"by the address that another annotation asks for": {
			pools{lan}, services{newService("a", left, annotated(kubeVIP, "10.0.0.3"))}, "a=10.0.0.3",
		},
		"but not by nothing": {nil, services{newService("a", left)}, "a=10.9.0.2!Stranded"},
		"nor if a pool lists one": {
			pools{lan, newPool("node", "10.9.0.2/32")}, services{newService("a", holding("", "10.9.0.2"))},
			"a=10.9.0.2",
		},
		"nor an address that another load balancer put on a node's link": {
			pools{lan}, services{newService("a", holding("", "10.9.0.13"))}, "a=10.9.0.13!Stranded",
		},
	})
}
