package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Speaker is what the speaker of one node reports: its links, what it answers for, its BGP sessions, and what is
// wrong. It has the node's name. Fairlead writes it; there is nothing to configure here.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Links",type=string,JSONPath=`.status.links[*].name`
// +kubebuilder:printcolumn:name="Announced",type=integer,JSONPath=`.status.announcedCount`
// +kubebuilder:printcolumn:name="Sessions",type=string,JSONPath=`.status.sessions`
// +kubebuilder:printcolumn:name="Warning",type=string,JSONPath=`.status.warnings[0].reason`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Speaker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Status is the speaker's report.
	// +optional
	Status SpeakerStatus `json:"status"`
}

// SpeakerList is a list of Speakers.
//
// +kubebuilder:object:root=true
type SpeakerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Speaker `json:"items"`
}

// SpeakerStatus is a speaker's report.
type SpeakerStatus struct {
	// Version is the version of Fairlead that the speaker runs.
	// +optional
	Version string `json:"version,omitempty"`
	// LoadBalancerClass is the speaker's --lb-class.
	// +optional
	LoadBalancerClass string `json:"loadBalancerClass,omitempty"`
	// DefaultLoadBalancer is true if the speaker runs with --default-lb.
	// +optional
	DefaultLoadBalancer bool `json:"defaultLoadBalancer,omitempty"`
	// IgnoresExcludeLabel is true if the speaker runs with --ignore-exclude-lb.
	// +optional
	IgnoresExcludeLabel bool `json:"ignoresExcludeLabel,omitempty"`
	// Links are the node's interfaces on which it can answer ARP and NDP.
	// +optional
	Links []Link `json:"links,omitempty"`
	// AnnouncedCount is the number of addresses that the node owns on layer 2.
	// +optional
	AnnouncedCount int32 `json:"announcedCount"`
	// Conflicts are Service addresses for which a host outside the cluster answers.
	// +optional
	Conflicts []Conflict `json:"conflicts,omitempty"`
	// Warnings say where this speaker works less well than it could, and what would fix that.
	// +optional
	Warnings []Note `json:"warnings,omitempty"`
	// Faults name the nodes, this one or others, that the speaker has found to be up but not serving.
	// +optional
	Faults []Fault `json:"faults,omitempty"`
	// DeadNodes have stopped answering on the wire. Only the two speakers that follow a node in the ring list it.
	// +optional
	DeadNodes []string `json:"deadNodes,omitempty"`
	// KubeProxyHealthy is true if kube-proxy passes its health check on the node.
	// +optional
	KubeProxyHealthy bool `json:"kubeProxyHealthy,omitempty"`
	// HandOver says whether connections survive when an address moves to the node.
	// +optional
	HandOver *HandOverStatus `json:"handOver,omitempty"`
	// DHCPLeases are the leases that the speaker gets and renews.
	// +optional
	DHCPLeases []DHCPLease `json:"dhcpLeases,omitempty"`
	// DHCPSearches say whether the subnets of auto entries have a DHCP server, until the controller knows of one.
	// +optional
	DHCPSearches []DHCPSearch `json:"dhcpSearches,omitempty"`
	// ControlPlanes are the addresses that fairlead control-plane holds, if the node has a member, or if no member's
	// node has a speaker.
	// +optional
	ControlPlanes []ControlPlane `json:"controlPlanes,omitempty"`
	// Sessions counts established and configured BGP sessions, as in "1/2".
	// +optional
	Sessions string `json:"sessions,omitempty"`
	// Peers are the node's BGP sessions.
	// +optional
	Peers []Peer `json:"peers,omitempty"`
}

// Link is one network interface of a node.
type Link struct {
	// Name is the interface's name.
	Name string `json:"name"`
	// MAC is the interface's hardware address.
	MAC string `json:"mac"`
	// PortMACs are the other hardware addresses that its frames can carry: those of a bond's ports.
	// +optional
	PortMACs []string `json:"portMACs,omitempty"`
	// NoCarrier is true while the interface has no carrier.
	// +optional
	NoCarrier bool `json:"noCarrier,omitempty"`
	// Isolated is true while the interface has carrier, and hears neither a node nor a gateway.
	// +optional
	Isolated bool `json:"isolated,omitempty"`
	// Addresses are the interface's own addresses, with their prefix lengths.
	// +optional
	Addresses []string `json:"addresses,omitempty"`
	// DeprecatedAddresses are those of its IPv6 addresses whose preferred lifetime is over.
	// +optional
	DeprecatedAddresses []string `json:"deprecatedAddresses,omitempty"`
	// Gateways are the routers that the node reaches through the interface.
	// +optional
	Gateways []string `json:"gateways,omitempty"`
	// Default is true if a default route leaves through the interface.
	// +optional
	Default bool `json:"default,omitempty"`
	// Announced lists the lowest 64 of the Service addresses that the node owns on this interface.
	// ServiceL2Status objects list them all.
	// +optional
	Announced []string `json:"announced,omitempty"`
}

// Conflict is a Service address for which a host outside the cluster answers.
type Conflict struct {
	// Address is the Service address.
	Address string `json:"address"`
	// MAC is the other host's hardware address.
	MAC string `json:"mac"`
	// Link is the interface on which the other host was heard.
	Link string `json:"link"`
}

// Fault says that a node is up, but does not serve its addresses.
type Fault struct {
	// Node has the fault.
	Node string `json:"node"`
	// Addresses, if there are any, are the only ones that it does not serve.
	// +optional
	Addresses []string `json:"addresses,omitempty"`
	// Family, if it is IPv4 or IPv6, is the only one that it does not serve.
	// +optional
	Family string `json:"family,omitempty"`

	Note `json:",inline"`
}

// Note is something that is wrong, and its fix.
type Note struct {
	// Reason is a stable, CamelCase name for the kind of trouble.
	Reason string `json:"reason"`
	// Message says what was seen.
	Message string `json:"message"`
	// Fix says what would fix it.
	// +optional
	Fix string `json:"fix,omitempty"`
}
