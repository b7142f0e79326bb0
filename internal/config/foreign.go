package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The annotations by which Services ask other load balancers for addresses and for sharing. Of each list, the first
// that a Service has counts.
var (
	foreignAddressKeys = []string{
		"kube-vip.io/loadbalancerIPs", "lbipam.cilium.io/ips", "io.cilium/lb-ipam-ips", "purelb.io/addresses",
		"eip.openelb.kubesphere.io/v1alpha1",
	}
	foreignSharingKeys = []string{
		"lbipam.cilium.io/sharing-key", "io.cilium/lb-ipam-sharing-key", "purelb.io/allow-shared-ip",
	}
)

// ReadsAnnotation reports whether ParseRequest has any use for an annotation, if only to say that it is misspelt.
func ReadsAnnotation(key string) bool {
	return strings.Contains(strings.ToLower(key), "metal") && key != AllocatedFromAnnotation ||
		slices.Contains(foreignAddressKeys, key) || slices.Contains(foreignSharingKeys, key)
}

// readForeignAddresses fills in the addresses of a request that has none in MetalLB's way.
func (r *Request) readForeignAddresses(annotations map[string]string) {
	for _, key := range foreignAddressKeys {
		text := annotations[key]
		var parsed Request
		addrs := parsed.parseAddresses(key, text)
		ignore := func(cause, fix string) {
			r.warn(key, reason.Why{
				Reason: IgnoredAnnotation,
				Detail: fmt.Sprintf("annotation %s %s is ignored, because %s", key, document.Quote(text), cause),
				Fix:    fix,
			})
		}
		switch {
		case len(addrs) == 0 && parsed.Invalid == nil:
		case slices.ContainsFunc(addrs, netip.Addr.IsUnspecified):
			ignore("it names no address", "remove it") // To kube-vip, 0.0.0.0 means DHCP.
		case len(r.Addresses) == 0 && r.Invalid == nil:
			r.ForeignAnnotation, r.Addresses = key, r.parseAddresses(key, text)
		case !slices.Equal(addrs, r.Addresses):
			ignore("the Service's other request for addresses wins", "remove one")
		}
	}
}

// readForeignSharingKey fills in the sharing key of a request that has none in MetalLB's way.
func (r *Request) readForeignSharingKey(annotations map[string]string) {
	for _, key := range foreignSharingKeys {
		if r.SharingKey == "" && annotations[key] != "" {
			r.SharingKey, r.SharesInNamespace = annotations[key], true
		}
	}
}
