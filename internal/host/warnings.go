package host

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The reasons for warnings about the host's interfaces.
const (
	LinkUnavailable   reason.Reason = "LinkUnavailable"
	KernelAnswers     reason.Reason = "KernelAnswers"
	WirelessLink      reason.Reason = "WirelessLink"
	ReversePathFilter reason.Reason = "ReversePathFilter"
)

// UnavailableWarning is for a link whose sockets cannot be opened.
func UnavailableWarning(err error) reason.Why {
	return reason.Why{
		Reason: LinkUnavailable,
		Detail: fmt.Sprintf("cannot answer on %v", err),
		Fix:    "run the speaker on the host's network, as root, with the NET_RAW capability",
	}
}

// KernelAnswersWarning is for a node on which an elected address is among the KernelAnswered.
func KernelAnswersWarning() reason.Why {
	return reason.Why{
		Reason: KernelAnswers,
		Detail: "this node's kernel answers ARP for Service addresses that it does not own, " +
			"so traffic can reach any node and failover is slower",
		Fix: "set strictARP: true in the configuration of kube-proxy's IPVS mode",
	}
}

// WirelessWarning is for a wireless interface on which the node may answer.
func WirelessWarning(i Interface) reason.Why {
	return reason.Why{
		Reason: WirelessLink,
		Detail: i.Name + " is wireless, and many access points and drivers drop ARP for an address " +
			"that the node did not get by DHCP",
		Fix: "use a cable, or keep layer 2 off this link with the L2Advertisement's interfaces or nodeSelectors",
	}
}

// ReversePathWarning reports whether rp_filter drops IPv4 clients' packets that arrive on an interface. The strict
// filter drops those whose replies would leave by another. On an interface with no address, so does the loose one.
func ReversePathWarning(i Interface, all []Interface) (why reason.Why, drops bool) {
	const strict = 1
	best := slices.IndexFunc(all, func(other Interface) bool { return other.BestDefault })
	hasAddress := slices.ContainsFunc(i.Addresses, func(p netip.Prefix) bool { return p.Addr().Is4() })
	// sysctl(8) writes a dot in an interface's name as a slash.
	sysctl := "net.ipv4.conf." + strings.ReplaceAll(i.Name, ".", "/") + ".rp_filter"
	switch {
	case i.RPFilter == 0 || i.BestDefault:
	case !hasAddress:
		return reason.Why{
			Reason: ReversePathFilter,
			Detail: i.Name + " has no IPv4 address, so rp_filter drops the requests that arrive on it",
			Fix:    "give it an address, or set the sysctls net.ipv4.conf.all.rp_filter=0 and " + sysctl + "=0",
		}, true
	case i.RPFilter == strict && best >= 0:
		return reason.Why{
			Reason: ReversePathFilter,
			Detail: fmt.Sprintf("strict rp_filter on %s drops the requests of clients beyond its subnets, "+
				"since the replies would leave by %s", i.Name, all[best].Name),
			Fix: "set the sysctl " + sysctl + "=2",
		}, true
	}
	return reason.Why{}, false
}
