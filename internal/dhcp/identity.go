package dhcp

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/insomniacslk/dhcp/iana"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// macOf derives a locally administered unicast address. Routers' reservations rest on it, so it must never change.
func macOf(clusterID string, lease Lease, attempt int) view.MAC {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%s/%d", clusterID, lease.Namespace, lease.Service, attempt))
	sum[0] = sum[0]&^1 | 2
	return view.MAC(sum[:6])
}

// clientID is the hardware type and address, which is the form that Windows Server matches reservations by. A server
// takes another identifier for another client, so a lease that was made without HardwareID keeps that of RFC 4361,
// section 6.1: the type 255, an IAID, and a DUID of the type that holds a link-layer address (3), on Ethernet (1).
func clientID(lease Lease, mac view.MAC) []byte {
	if lease.HardwareID {
		return slices.Concat([]byte{byte(iana.HWTypeEthernet)}, mac[:])
	}
	return slices.Concat([]byte{255}, mac[2:], []byte{0, 3, 0, 1}, mac[:])
}

// hostName has the namespace in it because routers put the name in DNS, where a tenant must not take another's. Two
// Services can still come to the same name, so any attempt but the first ends in part of a hash.
func hostName(lease Lease, attempt int) string {
	name, suffix := lease.Service, ""
	if lease.Namespace != metav1.NamespaceDefault {
		name += "-" + lease.Namespace
	}
	if attempt > 0 {
		mac := macOf("", lease, attempt)
		suffix = fmt.Sprintf("-%x", mac[3:])
	}
	return strings.TrimRight(name[:min(len(name), validation.DNS1123LabelMaxLength-len(suffix))], "-") + suffix
}

// nameLeases gives each lease a host name that no other has. A lease keeps its name, unless it succeeds one of the
// same Service that has gone, whose name it then takes.
func nameLeases(leases, before []Lease) {
	taken := map[string]bool{}
	for _, lease := range leases {
		taken[lease.HostName] = true
	}
	for _, gone := range before {
		heir := slices.IndexFunc(leases, func(lease Lease) bool {
			return lease.Namespace == gone.Namespace && lease.Service == gone.Service &&
				lease.Created.After(gone.Created)
		})
		if heir >= 0 && gone.HostName != "" && !taken[gone.HostName] {
			leases[heir].HostName, taken[gone.HostName] = gone.HostName, true
		}
	}
	for i := range leases {
		for attempt := 0; leases[i].HostName == ""; attempt++ {
			if name := hostName(leases[i], attempt); !taken[name] {
				leases[i].HostName, taken[name] = name, true
			}
		}
	}
}
