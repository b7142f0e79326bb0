// Package host reads this machine's links, addresses and sysctls, picks the links that lead to the LAN, and says which
// of their settings keep traffic out. It needs Linux.
package host

import (
	"net/netip"
	"regexp"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// Interface describes one of the host's network interfaces, usable or not.
type Interface struct {
	view.Link
	Index int
	// Type is the kernel's name for the driver's kind: device, veth, bridge, vlan and so on.
	Type string
	// Master is the index of the bridge, bond or VRF that it belongs to, or 0.
	Master int
	// Parent is the index of the interface that a VLAN or macvlan sits on, or 0.
	Parent int
	Up     bool
	// Ethernet is true if it has a MAC, can broadcast, and does ARP.
	Ethernet bool
	// AnswersForAll is true if the kernel answers ARP here for the addresses of other interfaces too, as it does
	// unless arp_ignore is set.
	AnswersForAll bool
	Wireless      bool
	// RPFilter is the rp_filter in force: the greater of the interface's setting and the one for all.
	RPFilter int
	// BestDefault is true if an IPv4 default route of the lowest metric leaves through it.
	BestDefault bool
}

// Hints are what the cluster knows that helps to tell a virtual link to the LAN from one that leads to pods.
type Hints struct {
	// NodeAddresses are the addresses in the Node's status.
	NodeAddresses []netip.Addr
	// Named are the interfaces that L2Advertisements name.
	Named []string
}

// hardwareTypes are, or sit directly on, a network card.
var hardwareTypes = []string{"device", "dsa", "bond", "team", "vlan", "macvlan", "macvtap", "ipvlan"}

// containerName matches what CNIs and container runtimes call their devices. It only ever decides between virtual
// links that nothing else marks as the node's way to the LAN.
var containerName = regexp.MustCompile(`^(veth|cali|lxc|cni|cbr|docker|br-[0-9a-f]{12}$|virbr|podman|nerdctl|` +
	`flannel|cilium|kube-|weave|antrea|ovn|vxlan\.|tunl|nodelocaldns)`)

// cardName matches what network cards are called. In a container that plays a node, the card is a veth of such a name.
var cardName = regexp.MustCompile(`^(eth|en[ospx]|lan)[0-9]`)

// Usable picks the interfaces on which Service addresses can be answered for.
func Usable(all []Interface, hints Hints) []Interface {
	var usable []Interface
	for _, i := range all {
		if i.Up && i.Ethernet && i.Type != "dummy" && !isPort(i, all) && leadsToLAN(i, all, hints) {
			i.PortMACs = portMACs(i, all)
			usable = append(usable, i)
		}
	}
	return usable
}

// isPort reports whether an interface hands its frames to a bridge or a bond. A member of a VRF keeps its own.
func isPort(i Interface, all []Interface) bool {
	isVRF := func(m Interface) bool { return m.Index == i.Master && m.Type == "vrf" }
	return i.Master != 0 && !slices.ContainsFunc(all, isVRF)
}

// portMACs returns the other MACs of the ports of any bond at or below an interface. In the modes balance-tlb and
// balance-alb a bond puts them into the frames that it sends. They are sorted, since its ports swap them.
func portMACs(top Interface, all []Interface) []view.MAC {
	var macs []view.MAC
	for stack := []Interface{top}; len(stack) > 0; stack = stack[1:] {
		for _, i := range all {
			isMember := i.Master == stack[0].Index
			if isMember || i.Index == stack[0].Parent {
				stack = append(stack, i)
			}
			if isMember && stack[0].Type == "bond" && i.MAC != top.MAC {
				macs = append(macs, i.MAC)
			}
		}
	}
	slices.SortFunc(macs, func(a, b view.MAC) int { return slices.Compare(a[:], b[:]) })
	return slices.Compact(macs)
}

func leadsToLAN(i Interface, all []Interface, hints Hints) bool {
	hasNodeAddress := slices.ContainsFunc(i.Addresses, func(p netip.Prefix) bool {
		return !p.IsSingleIP() && slices.Contains(hints.NodeAddresses, p.Addr())
	})
	switch {
	case slices.Contains(hardwareTypes, i.Type), i.Default, hasNodeAddress:
		return true
	case containerName.MatchString(i.Name):
		return false
	case slices.Contains(hints.Named, i.Name), i.Type == "tuntap":
		return true
	case i.Type == "bridge":
		return slices.ContainsFunc(all, func(port Interface) bool {
			isCard := slices.Contains(hardwareTypes, port.Type) || cardName.MatchString(port.Name)
			return port.Master == i.Index && isCard
		})
	case i.Type == "veth":
		// The host's end of a pod's veth has no subnet. A container's card may have no address at all.
		global := slices.DeleteFunc(slices.Clone(i.Addresses), func(p netip.Prefix) bool {
			return !p.Addr().IsGlobalUnicast()
		})
		hasSubnet := slices.ContainsFunc(global, func(p netip.Prefix) bool { return !p.IsSingleIP() })
		return hasSubnet || (len(global) == 0 && cardName.MatchString(i.Name))
	}
	return false
}

// KernelAnswered returns the IPv4 addresses for which the kernel answers ARP on a usable link although they are on
// none: kube-proxy in IPVS mode puts every Service address on a dummy device of every node.
func KernelAnswered(all, usable []Interface) map[netip.Addr]bool {
	answered := map[netip.Addr]bool{}
	if !slices.ContainsFunc(usable, func(i Interface) bool { return i.AnswersForAll }) {
		return answered
	}
	for _, i := range all {
		if slices.ContainsFunc(usable, func(u Interface) bool { return u.Index == i.Index }) {
			continue
		}
		for _, prefix := range i.Addresses {
			if prefix.Addr().Is4() {
				answered[prefix.Addr()] = true
			}
		}
	}
	return answered
}

// Addresses returns the addresses of all interfaces.
func Addresses(all []Interface) map[netip.Addr]bool {
	addrs := map[netip.Addr]bool{}
	for _, i := range all {
		for _, prefix := range i.Addresses {
			addrs[prefix.Addr()] = true
		}
	}
	return addrs
}

// IPVSAddresses returns those that kube-proxy in IPVS mode has put on its dummy device.
func IPVSAddresses(all []Interface) map[netip.Addr]bool {
	return Addresses(slices.DeleteFunc(slices.Clone(all), func(i Interface) bool { return i.Name != "kube-ipvs0" }))
}

// MainAddresses picks one of the host's addresses for each family in which it has a global one: that of an interface
// with a default route if it can, since a CNI's come and go.
func MainAddresses(all []Interface) (main []netip.Addr) {
	for _, isFamily := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
		var best netip.Addr
		bestIsDefault := false
		for _, i := range all {
			for _, prefix := range i.Addresses {
				addr := prefix.Addr()
				if isFamily(addr) && addr.IsGlobalUnicast() && (!best.IsValid() || (i.Default && !bestIsDefault)) {
					best, bestIsDefault = addr, i.Default
				}
			}
		}
		if best.IsValid() {
			main = append(main, best)
		}
	}
	return main
}
