package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// HandOverStatus says whether connections survive when an address moves to a node.
type HandOverStatus struct {
	// Enabled is true if connections survive when an address moves to the node.
	Enabled bool `json:"enabled"`
	// Off says why they do not.
	// +optional
	Off *Note `json:"off,omitempty"`
	// InProgress lists the nodes to which older connections are passed on.
	// +optional
	InProgress []HandOver `json:"inProgress,omitempty"`
}

// HandOver says that a node passes the packets of older connections on to the node that its addresses came from.
type HandOver struct {
	// From is the node that had the addresses before.
	From string `json:"from"`
	// Count is the number of addresses.
	Count int32 `json:"count"`
	// Addresses lists the lowest 64 of them.
	Addresses []string `json:"addresses"`
	// Until is when the last of them reaches the time limit.
	Until metav1.Time `json:"until"`
}
