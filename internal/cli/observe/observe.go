// Package observe looks at a node's network from the node itself: who answers ARP and NDP for some addresses, and which
// BGP sessions are open. It asks nothing of a load balancer, so it gives the same evidence of MetalLB and of Fairlead.
package observe

import "net/netip"

// Request says what to look for.
type Request struct {
	// Addresses are asked for on each link that leads to a LAN.
	Addresses []netip.Addr
	// NodeAddresses and Interfaces help to tell those links from a CNI's, as they do for a speaker.
	NodeAddresses []netip.Addr
	Interfaces    []string
	// BGPPorts are those on which routers listen.
	BGPPorts []uint
}

// Report is what one node has found. It never hears a program on the same node.
type Report struct {
	// MACs are those of all the node's interfaces, and Subnets those of the links on which it asked.
	MACs    []string       `json:"macs"`
	Subnets []netip.Prefix `json:"subnets"`
	// Asked are the request's addresses, but for those that the node's own kernel answers for.
	Asked    []netip.Addr `json:"asked"`
	Answers  []Answer     `json:"answers"`
	Sessions []Session    `json:"sessions"`
}

// Answer says that an address is at a MAC, as heard on one link.
type Answer struct {
	Address netip.Addr `json:"address"`
	MAC     string     `json:"mac"`
	Link    string     `json:"link"`
	// OnSubnet is true if the address is in one of the link's subnets.
	OnSubnet bool `json:"onSubnet"`
}

// Session is a TCP connection to a BGP port that stayed open throughout. A router closes one that it refuses at once.
type Session struct {
	Local  netip.AddrPort `json:"local"`
	Router netip.AddrPort `json:"router"`
}
