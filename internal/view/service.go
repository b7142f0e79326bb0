// Package view holds small, immutable stand-ins for API objects. The pure packages decide from these, and the roles
// cache these instead of whole objects.
package view

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// Key names a Service.
type Key struct{ Namespace, Name string }

func (k Key) String() string { return k.Namespace + "/" + k.Name }

// Compare orders keys by namespace, then by name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name))
}

// Service is a LoadBalancer Service of the class that Fairlead serves.
type Service struct {
	Key     Key
	UID     string
	Created time.Time
	Labels  map[string]string
	// Local is true under externalTrafficPolicy Local.
	Local bool
	Ports []Port
	// MoveTo is the node to which a command is moving its addresses, if any.
	MoveTo string
	// Addresses are those in its status, in that order.
	Addresses []netip.Addr
	// Provisional are those of Addresses that have never been announced.
	Provisional []netip.Addr
	// Joined has those of Addresses that another Service held first, with the second in which this one joined it.
	Joined map[netip.Addr]time.Time
	// Next are to replace some of Addresses, once a speaker has found that no other host has them.
	Next []netip.Addr
	// NoSelector is true if Kubernetes does not manage its endpoints.
	NoSelector bool
}

// Claims returns the addresses that speakers are to answer for on its behalf.
func (s *Service) Claims() []netip.Addr { return append(slices.Clip(s.Addresses), s.Next...) }

// Serves reports whether an address is its own and has been announced.
func (s *Service) Serves(addr netip.Addr) bool {
	return !slices.Contains(s.Provisional, addr) && !slices.Contains(s.Next, addr)
}

// Seniority is a Service's place among the holders of an address.
type Seniority struct {
	Joined, Created time.Time
	Key             Key
}

// Seniority returns the Service's place among the holders of one of its addresses.
func (s *Service) Seniority(addr netip.Addr) Seniority {
	return Seniority{s.Joined[addr], s.Created, s.Key}
}

// Compare puts the first holder first, and the others in the order in which they joined. Where no status tells that,
// as after MetalLB, the older Service comes first.
func (s Seniority) Compare(other Seniority) int {
	return cmp.Or(s.Joined.Compare(other.Joined), s.Created.Compare(other.Created), s.Key.Compare(other.Key))
}

// Health says how fit a Service's best endpoint in some place is. Greater is better.
type Health uint8

// The grades of Health.
const (
	NoEndpoint  Health = iota
	Terminating        // still serving, but no longer ready
	Ready
)

// Endpoints sums up a Service's EndpointSlices of one address family.
type Endpoints struct {
	// Best is the best endpoint anywhere, those on no node included.
	Best Health
	// ByNode is the best endpoint on each node that has a usable one. It is kept only under the Local policy.
	ByNode map[string]Health
	// Pods are the usable endpoints.
	Pods []Pod
	// OtherTypes is true if the Service has usable endpoints of the other family, or FQDN ones.
	OtherTypes bool
}

// Pod is an endpoint of a Service. Its Node is empty if it is on none.
type Pod struct {
	Address netip.Addr
	Node    string
	Health  Health
	// Ports are those of its EndpointSlice, and shared with that slice's other pods.
	Ports []NamedPort
}

// NamedPort is a port on which pods serve the Service's port of that name.
type NamedPort struct {
	Name string
	Port
}

// PodPort is one place to which kube-proxy can send a connection.
type PodPort struct {
	Service Key
	Address netip.Addr
	NamedPort
}

// L2Status is one ServiceL2Status: a node's report that it owns addresses of a Service.
type L2Status struct {
	// Name is the object's name.
	Name    string
	UID     string
	Service Key
	Node    string
	Created time.Time
	// Addresses is empty in an object that MetalLB left, which stands for all of the Service's addresses.
	Addresses  []netip.Addr
	Interfaces []string
}

// BGPStatus is one ServiceBGPStatus: a node's report that it advertises a Service.
type BGPStatus struct {
	// Name is the object's name.
	Name    string
	UID     string
	Service Key
	Node    string
	// Peers are the BGPPeers that are to hear of the Service, whatever the state of their sessions.
	Peers []string
}
