package view

import (
	"net"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// Node is a Node together with its Speaker object and its speaker's Lease.
type Node struct {
	Name               string
	UID                string
	Labels             map[string]string
	Ready              bool
	NetworkUnavailable bool
	// Cordoned is the Node's spec.unschedulable, which kubectl cordon and drain set.
	Cordoned bool
	// Addresses are the internal and external addresses in the Node's status.
	Addresses []netip.Addr

	// Speaker is nil if the node has no Speaker object.
	Speaker *Speaker
	Lease   LeaseState
	// Upgrading is true while the Lease is LeaseStopping for an upgrade, which leaves the rest of the node as it is.
	Upgrading bool
}

// HasRunningSpeaker reports whether the node has a Speaker whose Lease has not run out. A nil node has none.
func (n *Node) HasRunningSpeaker() bool { return n != nil && n.Speaker != nil && n.Lease != LeaseGone }

// LeaseState is what a speaker's Lease says of it.
type LeaseState uint8

// The states of a Lease.
const (
	LeaseGone     LeaseState = iota // there is none, or it ran out while the API server was reachable
	LeaseHeld                       // it is being renewed
	LeaseStopping                   // the speaker was told to stop and is expected back
)

// Speaker is the part of a Speaker object that decisions rest on.
type Speaker struct {
	// IgnoresExcludeLabel is true if it announces even from a node that is labelled as excluded from load balancers.
	IgnoresExcludeLabel bool
	// Cleared is true if the controller has emptied the report, because the speaker had gone.
	Cleared bool
	// HandOver is true if connections survive when an address moves to its node.
	HandOver bool
	// Unreached names the nodes that do not answer its tests of hand-over.
	Unreached []string
	// KubeProxyHealthy is true if kube-proxy passes its health check on the node.
	KubeProxyHealthy bool
	Faults           []Fault
	Links            []Link
	Conflicts        []Conflict
	Peers            []Peer
	DHCPLeases       []v1alpha1.DHCPLease
	DHCPSearches     []DHCPSearch
	// ControlPlanes are the API server's own addresses.
	ControlPlanes []netip.Addr
	// DeadNodes have stopped answering on the wire, and IsolatedLinks name its own links that hear nobody. Speakers
	// are not told of these two.
	DeadNodes, IsolatedLinks []string
}

// DHCPSearch is a speaker's report on whether a subnet has a DHCP server.
type DHCPSearch struct {
	Subnet netip.Prefix
	// Server is the zero Addr if none answers.
	Server netip.Addr
}

// MAC is an Ethernet address that, unlike net.HardwareAddr, can be compared and be a map key.
type MAC [6]byte

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

// ParseMAC reads an Ethernet address.
func ParseMAC(text string) (MAC, bool) {
	hw, err := net.ParseMAC(text)
	if err != nil || len(hw) != len(MAC{}) {
		return MAC{}, false
	}
	return MAC(hw), true
}

// Link is an interface on which a node can answer ARP and NDP.
type Link struct {
	Name      string
	MAC       MAC
	NoCarrier bool
	// PortMACs are the other MACs that its frames can carry: those of the ports of a bond.
	PortMACs []MAC
	// Addresses are the interface's own, unmasked, link-local ones included.
	Addresses []netip.Prefix
	// Deprecated are those of its IPv6 addresses whose prefix the router has withdrawn.
	Deprecated []netip.Addr
	Gateways   []netip.Addr
	// Default is true if a default route leaves through the interface.
	Default bool
}

// SharesSubnet reports whether two links look like ends of one network.
func (l Link) SharesSubnet(other Link) bool {
	return slices.ContainsFunc(l.Addresses, func(p netip.Prefix) bool {
		return p.Addr().IsGlobalUnicast() && slices.ContainsFunc(other.Addresses, p.Overlaps)
	})
}

// Fault is a speaker's report that a node, its own or another, is up but does not serve its addresses.
type Fault struct {
	Node string
	// Addresses or Family, if either is set, are all that is affected.
	Addresses []netip.Addr
	Family    Family
	Why       reason.Why
}

// Covers reports whether the fault affects an address.
func (f Fault) Covers(addr netip.Addr) bool {
	return (f.Family == "" || f.Family == FamilyOf(addr)) && (f.Addresses == nil || slices.Contains(f.Addresses, addr))
}

// Conflict is a speaker's report that a host outside the cluster answers for an address.
type Conflict struct {
	Address netip.Addr
	MAC     MAC
	Link    string
}

// Peer is a speaker's report on one BGP session.
type Peer struct {
	Name        string
	Established bool
	// Families are those whose routes the session carries now.
	Families []Family
	// Problem says what an established session lacks, or why one last failed.
	Problem string
}
