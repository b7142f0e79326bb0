package v1alpha1

import (
	"encoding/json"
	"net/netip"
	"time"
)

// DHCPLease is a lease that a Service has or waits for. The controller asks for one in the ConfigMap fairlead-state,
// and a speaker gets it and reports it in its Speaker. Its times keep their nanoseconds, since they order reports.
//
// +kubebuilder:object:generate=false
type DHCPLease struct {
	// Namespace is that of the Service.
	Namespace string `json:"namespace"`
	// Service names the Service for which it was asked for. Others may share its address.
	Service string `json:"service"`
	// Pool is the pool whose limit it counts against.
	Pool string `json:"pool"`
	// MAC is the hardware address by which the server knows it.
	MAC string `json:"mac"`
	// HostName is the name that the server is told.
	// +optional
	HostName string `json:"hostName,omitempty"`
	// Created tells it from an earlier lease with the same MAC.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	Created time.Time `json:"created"`
	// Pin is the only address that will do, if the Service asks for one.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	Pin netip.Addr `json:"pin,omitzero"`
	// Former is an address that is leased no longer, and that a Service still holds.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	Former netip.Addr `json:"former,omitzero"`

	DHCPState `json:",inline"`
}

// DHCPState is the part of a DHCPLease that the server decides.
//
// +kubebuilder:object:generate=false
type DHCPState struct {
	// Address is unset before the server has granted one, and after the lease has ended.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	Address netip.Addr `json:"address,omitzero"`
	// Server is the DHCP server that last granted or renewed it.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	Server netip.Addr `json:"server,omitzero"`
	// Granted is when that was.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	Granted time.Time `json:"granted,omitzero"`
	// Expires is when it ends, unless it is renewed.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	Expires time.Time `json:"expires,omitzero"`
	// Renews is when the server has asked for it to be renewed.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	Renews time.Time `json:"renews,omitzero"`
	// Node is the node that last heard from a server about it.
	// +optional
	Node string `json:"node,omitempty"`
	// HardwareID is true if its client identifier is 01 and the MAC, and false if it is that of RFC 4361.
	// +optional
	HardwareID bool `json:"hardwareID,omitempty"`
	// Revision counts the changes since Granted. Together the two say which of several reports is the latest.
	// +optional
	Revision int `json:"revision,omitempty"`
	// Problem says why there is no Address, or why it may be lost.
	// +optional
	Problem Note `json:"problem,omitzero"`
}

// DHCPSearch says whether a DHCP server answers in the subnet of a pool's auto entry.
type DHCPSearch struct {
	// Subnet is where the speaker has asked.
	Subnet string `json:"subnet"`
	// Server is the one that answered, if any did.
	// +optional
	Server string `json:"server,omitempty"`
}

// DeepCopyInto is written out because controller-gen cannot tell that addresses and times are immutable.
func (l *DHCPLease) DeepCopyInto(out *DHCPLease) { *out = *l }

// plainLease has a DHCPLease's fields without its methods.
//
// +kubebuilder:object:generate=false
type plainLease DHCPLease

// MarshalJSON is for Kubernetes's converter of unstructured objects, which does not know netip.Addr's text form.
func (l DHCPLease) MarshalJSON() ([]byte, error) { return json.Marshal(plainLease(l)) }

// UnmarshalJSON is the inverse of MarshalJSON.
func (l *DHCPLease) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, (*plainLease)(l)) }
