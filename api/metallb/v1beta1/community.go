package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Community gives names to BGP communities, for use in BGPAdvertisements.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type Community struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec lists the names.
	// +optional
	Spec CommunitySpec `json:"spec,omitzero"`
	// Status says whether the names are in force.
	// +optional
	Status ConfigStatus `json:"status,omitzero"`
}

// CommunitySpec lists names for BGP communities.
type CommunitySpec struct {
	// Communities pairs each name with its value. A name has one value across all Community objects.
	// +optional
	Communities []CommunityAlias `json:"communities,omitempty"`
}

// CommunityAlias is a name for one BGP community.
type CommunityAlias struct {
	// Name is what BGPAdvertisements call the community.
	// +optional
	Name string `json:"name,omitempty"`
	// Value is a pair such as 64512:100, a large community such as large:64512:1:2, or a well-known name such as
	// no-export.
	// +optional
	Value string `json:"value,omitempty"`
}

// CommunityList is a list of Community objects.
//
// +kubebuilder:object:root=true
type CommunityList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Community `json:"items"`
}
