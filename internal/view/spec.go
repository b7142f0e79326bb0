package view

import (
	"net/netip"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

// Spec is what allocation reads of a Service, besides its labels and traffic policy. Only the controller keeps it.
type Spec struct {
	// Annotations are those that a request is read from, misspelt ones included.
	Annotations    map[string]string
	LoadBalancerIP string
	// Families are those of the cluster IPs, the primary one first.
	Families []Family
	// RequireDualStack and PreferDualStack tell the ipFamilyPolicy.
	RequireDualStack bool
	PreferDualStack  bool
	Ports            []Port
	Selector         map[string]string
	// ExternalIPs is spec.externalIPs. It and Finalizers are also set for a Service that Fairlead does not serve.
	ExternalIPs []netip.Addr
	// Finalizers are set only if the Service has been deleted, and so exists only because of them.
	Finalizers []string
}

// Port is a port of a Service.
type Port struct {
	Protocol string
	Number   int32
}

// Family is an IP address family.
type Family string

// The families.
const (
	IPv4 Family = "IPv4"
	IPv6 Family = "IPv6"
)

// JoinedCondition is the type of the condition which says when a Service joined its address of the family.
func (f Family) JoinedCondition() string { return v1alpha1.JoinedCondition + string(f) }

// NextCondition is the type of the condition which has a Service's next address of the family.
func (f Family) NextCondition() string { return v1alpha1.NextCondition + string(f) }

// ServiceConditions are the types of all conditions that the controller writes on a Service.
var ServiceConditions = []string{
	v1alpha1.ReadyCondition, IPv4.JoinedCondition(), IPv6.JoinedCondition(), IPv4.NextCondition(), IPv6.NextCondition(),
}

// FamilyOf returns an address's family.
func FamilyOf(addr netip.Addr) Family {
	if addr.Is4() {
		return IPv4
	}
	return IPv6
}
