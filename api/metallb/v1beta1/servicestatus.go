package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ServiceL2Status says that a node answers ARP or NDP for a Service. Fairlead writes it; there is nothing to
// configure here.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Allocated Node",type=string,JSONPath=`.status.node`
// +kubebuilder:printcolumn:name="Service Name",type=string,JSONPath=`.status.serviceName`
// +kubebuilder:printcolumn:name="Service Namespace",type=string,JSONPath=`.status.serviceNamespace`
// +kubebuilder:printcolumn:name="Addresses",type=string,JSONPath=`.status.addresses`
type ServiceL2Status struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is empty.
	// +optional
	Spec NoSpec `json:"spec,omitzero"`
	// Status is the node's report.
	// +optional
	Status L2Announcement `json:"status"`
}

// NoSpec is the spec of a kind that only reports.
type NoSpec struct{}

// Announcement names a Service and a node that announces it.
type Announcement struct {
	// Node is the node that announces the Service.
	// +optional
	Node string `json:"node,omitempty"`
	// ServiceName is the Service's name.
	// +optional
	ServiceName string `json:"serviceName,omitempty"`
	// ServiceNamespace is the Service's namespace.
	// +optional
	ServiceNamespace string `json:"serviceNamespace,omitempty"`
}

// L2Announcement is a node's report that it answers for a Service.
type L2Announcement struct {
	Announcement `json:",inline"`

	// Addresses are those of the Service's addresses that the node owns.
	// +optional
	Addresses []string `json:"addresses,omitempty"`
	// Interfaces are those on which the node answers.
	// +optional
	Interfaces []Interface `json:"interfaces,omitempty"`
}

// Interface is a network interface of a node.
type Interface struct {
	// Name is the interface's name.
	// +optional
	Name string `json:"name,omitempty"`
}

// ServiceBGPStatus says that a node advertises a Service by BGP. Fairlead writes it; there is nothing to configure
// here.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.status.node`
// +kubebuilder:printcolumn:name="Service Name",type=string,JSONPath=`.status.serviceName`
// +kubebuilder:printcolumn:name="Service Namespace",type=string,JSONPath=`.status.serviceNamespace`
// +kubebuilder:printcolumn:name="Peers",type=string,JSONPath=`.status.peers`
type ServiceBGPStatus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is empty.
	// +optional
	Spec NoSpec `json:"spec,omitzero"`
	// Status is the node's report.
	// +optional
	Status BGPAnnouncement `json:"status"`
}

// BGPAnnouncement is a node's report that it advertises a Service.
type BGPAnnouncement struct {
	Announcement `json:",inline"`

	// Peers names, in order, the BGPPeers that are to hear of the Service, whatever the state of their sessions.
	// +optional
	Peers []string `json:"peers,omitempty"`
}

// ServiceL2StatusList is a list of ServiceL2Status objects.
//
// +kubebuilder:object:root=true
type ServiceL2StatusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ServiceL2Status `json:"items"`
}

// ServiceBGPStatusList is a list of ServiceBGPStatus objects.
//
// +kubebuilder:object:root=true
type ServiceBGPStatusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ServiceBGPStatus `json:"items"`
}
