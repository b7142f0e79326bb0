package view

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// ServiceRecord is what the controller keeps of a Service that it serves, that it has served, or that has addresses
// from another load balancer or in spec.externalIPs.
type ServiceRecord struct {
	Key Key
	// Version is the resourceVersion.
	Version string
	// Service is nil unless Fairlead serves it.
	Service *Service
	// Foreign is true for a LoadBalancer of another class.
	Foreign bool
	// Class is its loadBalancerClass, or empty.
	Class string
	// Served is true if its status has an address or a host name.
	Served bool
	Labels map[string]string
	Spec   Spec
	Status ServiceStatus
	// OtherWriter is the field manager that wrote the addresses in the status, unless that is this install's
	// controller.
	OtherWriter string
	// Marked is true if this install's controller wrote the condition.
	Marked bool
	// OtherConditions is true if the status has conditions besides ours.
	OtherConditions bool
}

// ServiceStatus is all that the controller writes on a Service. The zero value leaves no trace.
type ServiceStatus struct {
	Addresses   []netip.Addr
	Provisional string
	Pool        string
	// Joined and Next are as in Service.
	Joined map[netip.Addr]time.Time
	Next   []netip.Addr
	// Renumber is a user's request, which the controller only ever removes.
	Renumber string
	Ready    Condition
}

// Equal reports whether writing one over the other would change nothing.
func (s ServiceStatus) Equal(other ServiceStatus) bool {
	return slices.Equal(s.Addresses, other.Addresses) && s.Provisional == other.Provisional && s.Pool == other.Pool &&
		s.Renumber == other.Renumber && s.Ready.Equal(other.Ready) && slices.Equal(s.Next, other.Next) &&
		maps.EqualFunc(s.Joined, other.Joined, time.Time.Equal)
}

// ToRenumber returns the addresses that the Service has been asked to give up.
func (s ServiceStatus) ToRenumber() []netip.Addr {
	return ParseAddresses(strings.Split(s.Renumber, ","))
}

// ParseAddresses reads addresses that a program wrote, leaving out whatever is not one.
func ParseAddresses(texts []string) []netip.Addr {
	var addrs []netip.Addr
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// Condition is a status condition of ours. One with no reason stands for none.
type Condition struct {
	True            bool
	Reason, Message string
	// Since is set in a condition that was read, and in one to write if the stored one has missed a transition.
	Since time.Time
}

// Equal reports whether two conditions say the same. A message is cut short when it is stored, at 32,768 bytes, so
// only the part that is sure to be left is compared.
func (c Condition) Equal(other Condition) bool {
	const compared = 32000
	return c.True == other.True && c.Reason == other.Reason &&
		c.Message[:min(len(c.Message), compared)] == other.Message[:min(len(other.Message), compared)]
}
