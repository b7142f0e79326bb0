package soak

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
)

const (
	poolAnnotation    = "metallb.io/address-pool"
	pinAnnotation     = "metallb.io/loadBalancerIPs"
	sharingAnnotation = "metallb.io/allow-shared-ip"
	// askedAnnotation changes with each request, for a watch that has missed the ones between.
	askedAnnotation = "soak.test/asked"
)

var (
	poolResource      = v1beta1.GroupVersion.WithResource("ipaddresspools")
	l2StatusResource  = v1beta1.GroupVersion.WithResource("servicel2statuses")
	bgpStatusResource = v1beta1.GroupVersion.WithResource("servicebgpstatuses")
	speakerResource   = v1alpha1.GroupVersion.WithResource("speakers")
)

// pool is all the addresses that an IPAddressPool ever has: the hosts first to last of one subnet, in both families.
type pool struct {
	name                string
	subnet, first, last int
	l2, bgp             bool
}

var (
	// lan is the only pool that a Service gets without asking. It is never full.
	lan    = pool{"lan", 0, 200, 224, true, false}
	routed = pool{"routed", 8, 10, 29, false, true}
	// pinned is small, so that Services contend for its addresses. Its last is the one that Services share.
	pinned = pool{"pinned", 0, 230, 233, true, true}
	// shifting is resized, broken, deleted and made again.
	shifting = pool{"shifting", 0, 240, 245, true, false}

	pools = []pool{lan, routed, pinned, shifting}
)

func (p pool) address(host int, family corev1.IPFamily) netip.Addr {
	if family == corev1.IPv4Protocol {
		return netip.AddrFrom4([4]byte{10, 77, byte(p.subnet), byte(host)})
	}
	return netip.AddrFrom16([16]byte{0xfd, 0x77, 0, byte(p.subnet), 14: 1, byte(host)})
}

var bothFamilies = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}

func (p pool) addresses() (all []netip.Addr) {
	for _, family := range bothFamilies {
		for host := p.first; host <= p.last; host++ {
			all = append(all, p.address(host, family))
		}
	}
	return all
}

func (p pool) ranges() (all []string) {
	for _, family := range bothFamilies {
		all = append(all, fmt.Sprintf("%s-%s", p.address(p.first, family), p.address(p.last, family)))
	}
	return all
}

func (p pool) document() string {
	return fmt.Sprintf("---\napiVersion: metallb.io/v1beta1\nkind: IPAddressPool\nmetadata: {name: %s}\nspec: "+
		"{autoAssign: %t, addresses: [\"%s\"]}\n",
		p.name, p == lan, strings.Join(p.ranges(), `", "`))
}

// poolOf returns the zero pool for an address that is in none.
func poolOf(addr netip.Addr) pool {
	for _, p := range pools {
		if slices.Contains(p.addresses(), addr) {
			return p
		}
	}
	return pool{}
}

// standingConfig is what the churn leaves alone. Its BFD takes 3 s to see a failure, so that a busy machine causes
// none.
var standingConfig = `apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: lan}
spec: {ipAddressPools: [lan, pinned, shifting]}
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata: {name: routed}
spec: {ipAddressPools: [routed, pinned]}
---
apiVersion: metallb.io/v1beta1
kind: BFDProfile
metadata: {name: patient}
spec: {transmitInterval: 300, receiveInterval: 300, detectMultiplier: 10}
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata: {name: router}
spec: {myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, dualStackAddressFamily: true,
  enableGracefulRestart: true, bfdProfile: patient}
` + lan.document() + routed.document() + pinned.document()

// wanted returns the addresses that would meet a Service's request, at one time or another.
func wanted(service *corev1.Service) (addrs []netip.Addr) {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return nil
	}
	if pins := service.Annotations[pinAnnotation]; pins != "" {
		for pin := range strings.SplitSeq(pins, ",") {
			addrs = append(addrs, netip.MustParseAddr(pin))
		}
		return addrs
	}
	named := slices.IndexFunc(pools, func(p pool) bool { return p.name == service.Annotations[poolAnnotation] })
	return slices.DeleteFunc(pools[max(0, named)].addresses(), func(addr netip.Addr) bool {
		return !slices.Contains(service.Spec.IPFamilies, familyOf(addr))
	})
}

func familyOf(addr netip.Addr) corev1.IPFamily {
	if addr.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

func mayShare(a, b *corev1.Service) bool {
	return a.Annotations[sharingAnnotation] != "" &&
		a.Annotations[sharingAnnotation] == b.Annotations[sharingAnnotation]
}
