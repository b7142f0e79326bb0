package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Coverage says what an advertisement announces, and from where.
type Coverage struct {
	// IPAddressPools names pools to announce, besides those that ipAddressPoolSelectors picks. With neither field,
	// every pool is announced.
	// +optional
	IPAddressPools []string `json:"ipAddressPools,omitempty"`
	// IPAddressPoolSelectors picks the pools whose labels match any one selector.
	// +optional
	IPAddressPoolSelectors []metav1.LabelSelector `json:"ipAddressPoolSelectors,omitempty"`
	// NodeSelectors lets only nodes whose labels match any one selector announce.
	// +optional
	NodeSelectors []metav1.LabelSelector `json:"nodeSelectors,omitempty"`
	// ServiceSelectors announces only Services whose labels match any one selector.
	// +optional
	ServiceSelectors []metav1.LabelSelector `json:"serviceSelectors,omitempty"`
}

// L2Advertisement has one node answer ARP or NDP for each address in use from some pools. One with no spec covers
// every pool, node and interface.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="IPAddressPools",type=string,JSONPath=`.spec.ipAddressPools`
// +kubebuilder:printcolumn:name="IPAddressPool Selectors",type=string,JSONPath=`.spec.ipAddressPoolSelectors`
// +kubebuilder:printcolumn:name="Interfaces",type=string,JSONPath=`.spec.interfaces`
// +kubebuilder:printcolumn:name="Node Selectors",type=string,JSONPath=`.spec.nodeSelectors`,priority=10
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type L2Advertisement struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec narrows what is announced, and from where.
	// +optional
	Spec L2AdvertisementSpec `json:"spec,omitzero"`
	// Status says whether the advertisement is in force.
	// +optional
	Status ConfigStatus `json:"status,omitzero"`
}

// L2AdvertisementSpec narrows what is announced on layer 2, and from where.
type L2AdvertisementSpec struct {
	Coverage `json:",inline"`

	// Interfaces lists, by exact name, the interfaces on which a node may answer. If it is empty, any will do.
	// +optional
	Interfaces []string `json:"interfaces,omitempty"`
	// PreferredNodeSelectors ranks the nodes that may announce. Each scores the weights of the entries that it matches,
	// and the highest score wins.
	// +optional
	PreferredNodeSelectors []PreferredNodeSelector `json:"preferredNodeSelectors,omitempty"`
}

// PreferredNodeSelector adds to the score of the nodes that it matches.
type PreferredNodeSelector struct {
	// Weight is what a match scores, from 1 to 100.
	Weight int64 `json:"weight"`
	// Preference is matched against a node's labels.
	// +optional
	Preference metav1.LabelSelector `json:"preference"`
}

// BGPAdvertisement has nodes send their BGP peers a route for each address in use from some pools. One with no spec
// covers every pool, node and peer.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="IPAddressPools",type=string,JSONPath=`.spec.ipAddressPools`
// +kubebuilder:printcolumn:name="IPAddressPool Selectors",type=string,JSONPath=`.spec.ipAddressPoolSelectors`
// +kubebuilder:printcolumn:name="Peers",type=string,JSONPath=`.spec.peers`
// +kubebuilder:printcolumn:name="Node Selectors",type=string,JSONPath=`.spec.nodeSelectors`,priority=10
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type BGPAdvertisement struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec narrows what is announced, and shapes the routes.
	// +optional
	Spec BGPAdvertisementSpec `json:"spec,omitzero"`
	// Status says whether the advertisement is in force.
	// +optional
	Status ConfigStatus `json:"status,omitzero"`
}

// BGPAdvertisementSpec narrows what is announced by BGP, and shapes the routes.
type BGPAdvertisementSpec struct {
	Coverage `json:",inline"`

	// AggregationLength is the prefix length of IPv4 routes, from 1 to 32. It may not be shorter than a pool's own
	// prefix, and must be 32 with serviceSelectors.
	// +optional
	// +kubebuilder:default=32
	AggregationLength *int64 `json:"aggregationLength,omitempty"`
	// AggregationLengthV6 is the prefix length of IPv6 routes, up to 128. It may not be shorter than a pool's own
	// prefix, and must be 128 with serviceSelectors.
	// +optional
	// +kubebuilder:default=128
	AggregationLengthV6 *int64 `json:"aggregationLengthV6,omitempty"`
	// LocalPref is the LOCAL_PREF of the routes. Only peers in the same AS receive it.
	// +optional
	LocalPref int64 `json:"localPref,omitempty"`
	// Communities tags the routes. Each is a pair such as 64512:100, a large community such as large:64512:1:2, an
	// alias from a Community object, or a well-known name such as no-export.
	// +optional
	Communities []string `json:"communities,omitempty"`
	// Peers names the BGPPeers that get the routes. If it is empty, all do.
	// +optional
	Peers []string `json:"peers,omitempty"`
}

// L2AdvertisementList is a list of L2Advertisement objects.
//
// +kubebuilder:object:root=true
type L2AdvertisementList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []L2Advertisement `json:"items"`
}

// BGPAdvertisementList is a list of BGPAdvertisement objects.
//
// +kubebuilder:object:root=true
type BGPAdvertisementList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BGPAdvertisement `json:"items"`
}
