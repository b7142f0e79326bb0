package v1alpha1

// HandOverStatus says whether connections survive when an address moves to a node.
type HandOverStatus struct {
	// Enabled is true if test packets show that connections survive when an address moves to the node.
	Enabled bool `json:"enabled"`
	// Off says why they do not.
	// +optional
	Off *Note `json:"off,omitempty"`
	// Unreached names the nodes with a running speaker that do not answer this one's test packets.
	// +optional
	Unreached []string `json:"unreached,omitempty"`
	// Connections counts the clients' connections that still pass through the node, to addresses that it no longer
	// announces. It is absent from the loss of an address until they are counted, and without NET_ADMIN.
	// +optional
	Connections *int32 `json:"connections,omitempty"`
	// InProgress lists the nodes to which packets of older connections were passed in the last seconds.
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
}
