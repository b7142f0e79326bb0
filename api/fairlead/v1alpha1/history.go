package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// History is what one writer has seen happen to Services: the controller, or the speaker of one node. It outlasts
// that node. fairlead history merges and prints them all; there is nothing to configure here.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.node`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type History struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Node is the speaker's node, or empty for the controller.
	// +optional
	Node string `json:"node,omitempty"`
	// Entries has the oldest first.
	// +optional
	Entries []HistoryEntry `json:"entries,omitempty"`
}

// HistoryList is a list of Histories.
//
// +kubebuilder:object:root=true
type HistoryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []History `json:"items"`
}

// HistoryEntry is one thing that happened to a Service.
type HistoryEntry struct {
	// Time is when it began, by the writer's clock.
	Time metav1.MicroTime `json:"time"`
	// Service is the Service's namespace and name, with a slash between them.
	Service string `json:"service"`
	// Kind is Move, Outage or AddressChange.
	Kind string `json:"kind"`
	// Addresses are those concerned.
	// +optional
	Addresses []string `json:"addresses,omitempty"`
	// From is the node that a move left, or the addresses before a change.
	// +optional
	From string `json:"from,omitempty"`
	// To is the node that a move reached, or the addresses after a change.
	// +optional
	To string `json:"to,omitempty"`
	// Reason is a stable, CamelCase name for the cause.
	Reason string `json:"reason"`
	// Message words the cause.
	Message string `json:"message"`
	// DarkMilliseconds is how long clients could not reach the Service. It is absent if the end was not seen.
	// +optional
	DarkMilliseconds int64 `json:"darkMilliseconds,omitempty"`
	// Ongoing is true for an outage that had not ended when it was written.
	// +optional
	Ongoing bool `json:"ongoing,omitempty"`
}
