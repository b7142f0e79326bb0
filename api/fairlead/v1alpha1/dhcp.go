package v1alpha1

import (
	"net/netip"
	"time"
)

// DHCPLease is a lease that a Service has or waits for. The controller asks for one in the ConfigMap fairlead-state,
// and a speaker gets it and reports it in its SpeakerDetails.
//
// +kubebuilder:object:generate=false
type DHCPLease struct {
	// Namespace and Service name the Service for which it was asked for. Others may share its address.
	Namespace string `json:"namespace"`
	Service   string `json:"service"`
	// Pool is the pool whose limit it counts against.
	Pool string `json:"pool"`
	// MAC is the hardware address by which the server knows it.
	MAC string `json:"mac"`
	// Created tells it from an earlier lease with the same MAC.
	Created time.Time `json:"created"`
	// Pin is the only address that will do, if the Service asks for one.
	Pin netip.Addr `json:"pin,omitzero"`
	// Former is an address that is leased no longer, and that a Service still holds.
	Former netip.Addr `json:"former,omitzero"`

	DHCPState `json:",inline"`
}

// DHCPState is the part of a DHCPLease that the server decides.
//
// +kubebuilder:object:generate=false
type DHCPState struct {
	// Address is unset before the server has granted one, and after the lease has ended.
	Address netip.Addr `json:"address,omitzero"`
	// Server, Granted and Expires are those of the latest grant or renewal.
	Server  netip.Addr `json:"server,omitzero"`
	Granted time.Time  `json:"granted,omitzero"`
	Expires time.Time  `json:"expires,omitzero"`
	// Revision counts the changes since Granted. Together the two say which of several reports is the latest.
	Revision int `json:"revision,omitempty"`
	// Problem says why there is no Address, or why it may be lost.
	Problem Warning `json:"problem,omitzero"`
}
