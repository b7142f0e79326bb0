package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// IPAddressPool is a set of addresses to give to LoadBalancer Services. Clients reach them once an L2Advertisement or
// a BGPAdvertisement covers the pool. Editing or deleting a pool takes no address from a Service that holds one.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Auto Assign",type=boolean,JSONPath=`.spec.autoAssign`
// +kubebuilder:printcolumn:name="Avoid Buggy IPs",type=boolean,JSONPath=`.spec.avoidBuggyIPs`
// +kubebuilder:printcolumn:name="Addresses",type=string,JSONPath=`.spec.addresses`
// +kubebuilder:printcolumn:name="Assigned v4",type=integer,JSONPath=`.status.assignedIPv4`
// +kubebuilder:printcolumn:name="Available v4",type=integer,JSONPath=`.status.availableIPv4`
// +kubebuilder:printcolumn:name="Assigned v6",type=integer,JSONPath=`.status.assignedIPv6`
// +kubebuilder:printcolumn:name="Available v6",type=integer,JSONPath=`.status.availableIPv6`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type IPAddressPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec lists the addresses, and says which Services may have them.
	Spec IPAddressPoolSpec `json:"spec"`
	// Status says whether the pool is in force, and how full it is.
	// +optional
	Status IPAddressPoolStatus `json:"status,omitzero"`
}

// IPAddressPoolSpec lists a pool's addresses, and says which Services may have them.
type IPAddressPoolSpec struct {
	// Addresses has one entry for each block: a CIDR (192.0.2.0/28), a range (192.0.2.10-192.0.2.20, or 192.0.2.10-20)
	// or one address; or, in the nodes' subnet, host numbers (subnet+240-250, subnet6+f0-ff) or the last 16 (auto),
	// which gets IPv4 addresses as leases where a DHCP server answers.
	// dhcp takes up to 16 IPv4 leases from the LAN's DHCP server, and dhcp:max=32 sets that limit.
	// IPv4 and IPv6 entries may stand side by side. They are used in the order listed.
	Addresses []string `json:"addresses"`
	// AutoAssign, if false, keeps the pool for Services that ask for it by name or for one of its addresses.
	// +optional
	// +kubebuilder:default=true
	AutoAssign *bool `json:"autoAssign,omitempty"`
	// AvoidBuggyIPs leaves out IPv4 addresses that end in .0 or .255, which some routers drop.
	// +optional
	// +kubebuilder:default=false
	AvoidBuggyIPs bool `json:"avoidBuggyIPs,omitempty"`
	// ServiceAllocation limits the pool to some Services, and has it tried before pools that lack this field.
	// +optional
	ServiceAllocation *ServiceAllocation `json:"serviceAllocation,omitempty"`
}

// ServiceAllocation says which Services a pool admits, and how it ranks among the pools that admit one.
type ServiceAllocation struct {
	// Priority ranks the pool: 1 is tried first, then 2, and so on. A pool with 0 or none is tried last.
	// +optional
	Priority int64 `json:"priority,omitempty"`
	// Namespaces admits the Services of these namespaces, besides those that namespaceSelectors admits. With neither
	// field, every namespace is admitted.
	// +optional
	Namespaces []string `json:"namespaces,omitempty"`
	// NamespaceSelectors admits the Services of namespaces whose labels match any one selector.
	// +optional
	NamespaceSelectors []metav1.LabelSelector `json:"namespaceSelectors,omitempty"`
	// ServiceSelectors admits only Services whose labels match any one selector.
	// +optional
	ServiceSelectors []metav1.LabelSelector `json:"serviceSelectors,omitempty"`
}

// IPAddressPoolStatus says whether a pool is in force, and how full it is.
type IPAddressPoolStatus struct {
	ConfigStatus `json:",inline"`

	// AssignedIPv4 counts the IPv4 addresses that Services hold. A shared address counts once.
	// +optional
	AssignedIPv4 int64 `json:"assignedIPv4"`
	// AssignedIPv6 counts the IPv6 addresses that Services hold. A shared address counts once.
	// +optional
	AssignedIPv6 int64 `json:"assignedIPv6"`
	// AvailableIPv4 counts the IPv4 addresses that no Service holds.
	// +optional
	AvailableIPv4 int64 `json:"availableIPv4"`
	// AvailableIPv6 counts the IPv6 addresses that no Service holds, up to 2^63-1.
	// +optional
	AvailableIPv6 int64 `json:"availableIPv6"`
}

// IPAddressPoolList is a list of IPAddressPool objects.
//
// +kubebuilder:object:root=true
type IPAddressPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []IPAddressPool `json:"items"`
}
