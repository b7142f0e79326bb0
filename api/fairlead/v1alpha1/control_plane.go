package v1alpha1

// ControlPlane is an address of the API server, as one of the members of fairlead control-plane sees it.
type ControlPlane struct {
	// Address is never given to a Service.
	Address string `json:"address"`
	// Holder is the member that answers for the address. It is empty if none is known to.
	// +optional
	Holder string `json:"holder,omitempty"`
	// Members are the machines that may hold it.
	Members []ControlPlaneMember `json:"members"`
	// Problems are those of the member on the speaker's own node.
	// +optional
	Problems []Note `json:"problems,omitempty"`
}

// ControlPlaneMember is a machine that may hold the API server's address.
type ControlPlaneMember struct {
	// Name is usually that of its Node.
	Name string `json:"name"`
	// Address is the machine's own.
	Address string `json:"address"`
	// Running is false while the member's process is not heard.
	Running bool `json:"running"`
	// Server is the health of its API server: Ready, Alive, Unready, Down or Unknown.
	Server string `json:"server"`
}
