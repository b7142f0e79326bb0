package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BFDProfile holds BFD settings that BGPPeers refer to by name. With BFD, a router drops a dead node's routes without
// waiting for the BGP hold time.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Passive Mode",type=boolean,JSONPath=`.spec.passiveMode`
// +kubebuilder:printcolumn:name="Transmit Interval",type=integer,JSONPath=`.spec.transmitInterval`
// +kubebuilder:printcolumn:name="Receive Interval",type=integer,JSONPath=`.spec.receiveInterval`
// +kubebuilder:printcolumn:name="Multiplier",type=integer,JSONPath=`.spec.detectMultiplier`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type BFDProfile struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec holds the timers and modes.
	// +optional
	Spec BFDProfileSpec `json:"spec,omitzero"`
	// Status says whether the profile is in force.
	// +optional
	Status ConfigStatus `json:"status,omitzero"`
}

// BFDProfileSpec holds BFD's timers and modes.
type BFDProfileSpec struct {
	// ReceiveInterval is the shortest gap that the node accepts between the router's packets: 10 to 60000 ms, and 300
	// if unset.
	// +optional
	ReceiveInterval *int64 `json:"receiveInterval,omitempty"`
	// TransmitInterval is the gap that the node would like between its own packets: 10 to 60000 ms, and 300 if unset.
	// +optional
	TransmitInterval *int64 `json:"transmitInterval,omitempty"`
	// DetectMultiplier is how many packets in a row the router may miss before it gives the node up: 2 to 255, and 3
	// if unset.
	// +optional
	DetectMultiplier *int64 `json:"detectMultiplier,omitempty"`
	// EchoInterval, 10 to 60000 ms, is accepted and has no effect: Fairlead sends no echo packets.
	// +optional
	EchoInterval *int64 `json:"echoInterval,omitempty"`
	// EchoMode is accepted, with a warning, and has no effect: Fairlead sends no echo packets.
	// +optional
	EchoMode *bool `json:"echoMode,omitempty"`
	// PassiveMode has the node wait for the router's first packet.
	// +optional
	PassiveMode *bool `json:"passiveMode,omitempty"`
	// MinimumTTL is the lowest TTL with which a packet of a multihop session is accepted: 1 to 254, and 254 if unset.
	// +optional
	MinimumTTL *int64 `json:"minimumTtl,omitempty"`
}

// BFDProfileList is a list of BFDProfile objects.
//
// +kubebuilder:object:root=true
type BFDProfileList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BFDProfile `json:"items"`
}
