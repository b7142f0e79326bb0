package v1beta2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BGPPeer is a router with which nodes hold BGP sessions. Nodes dial out; they listen on no port. Versions v1beta1 and
// v1beta2 have the same fields.
//
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.spec.peerAddress`
// +kubebuilder:printcolumn:name="ASN",type=string,JSONPath=`.spec.peerASN`
// +kubebuilder:printcolumn:name="BFD Profile",type=string,JSONPath=`.spec.bfdProfile`
// +kubebuilder:printcolumn:name="Multi Hops",type=string,JSONPath=`.spec.ebgpMultiHop`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type BGPPeer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the router and the session.
	// +optional
	Spec BGPPeerSpec `json:"spec,omitzero"`
	// Status says whether the peer's settings are in force. Speaker objects show the state of its sessions.
	// +optional
	Status BGPPeerStatus `json:"status,omitzero"`
}

// BGPPeerSpec describes a router and the session with it.
type BGPPeerSpec struct {
	// MyASN is the nodes' AS number, from 1 to 4294967295.
	MyASN int64 `json:"myASN"`
	// PeerASN is the router's AS number. Set this or dynamicASN.
	// +optional
	PeerASN int64 `json:"peerASN,omitempty"`
	// DynamicASN stands in for peerASN: "internal" accepts only the nodes' own AS number, and "external" any other.
	// +optional
	DynamicASN string `json:"dynamicASN,omitempty"`
	// LocalASN is shown to this router in place of myASN.
	// +optional
	LocalASN int64 `json:"localASN,omitempty"`
	// PeerAddress is the router's IP address. Set this or interface. A link-local address needs its link, as in
	// fe80::2%eth0.
	// +optional
	PeerAddress string `json:"peerAddress,omitempty"`
	// Interface names a point-to-point link whose other end is the router, for unnumbered peering over IPv6 link-local
	// addresses. Beside a link-local peerAddress, it names that address's link.
	// +optional
	Interface string `json:"interface,omitempty"`
	// SourceAddress is the node's address to dial from. If it is unset, the kernel chooses.
	// +optional
	SourceAddress string `json:"sourceAddress,omitempty"`
	// PeerPort is the router's TCP port.
	// +optional
	// +kubebuilder:default=179
	PeerPort int64 `json:"peerPort,omitempty"`
	// HoldTime is how long either side waits in silence before it ends the session, such as "90s": at least 3s.
	// If it is unset, it is three times keepaliveTime; with neither, 15s, or 90s if the router refuses that. Alone,
	// 0s turns keepalives off.
	// +optional
	HoldTime string `json:"holdTime,omitempty"`
	// KeepaliveTime is the gap between keepalives, such as "30s". If it is unset, it is a third of holdTime;
	// with neither, 1s.
	// +optional
	KeepaliveTime string `json:"keepaliveTime,omitempty"`
	// ConnectTime is the longest gap between attempts to connect, from 1s, the default, to 65535s.
	// +optional
	ConnectTime string `json:"connectTime,omitempty"`
	// RouterID is the BGP identifier that the node gives, written as an IPv4 address. If it is unset, each node derives
	// its own.
	// +optional
	RouterID string `json:"routerID,omitempty"`
	// NodeSelectors has only nodes whose labels match any one selector open the session.
	// +optional
	NodeSelectors []metav1.LabelSelector `json:"nodeSelectors,omitempty"`
	// Password signs the session with TCP MD5. Set this or passwordSecret.
	// +optional
	Password string `json:"password,omitempty"`
	// PasswordSecret names a Secret whose key "password" signs the session. No session opens while it is missing.
	// +optional
	PasswordSecret SecretReference `json:"passwordSecret,omitzero"`
	// BFDProfile names the BFDProfile with which the session is watched.
	// +optional
	BFDProfile string `json:"bfdProfile,omitempty"`
	// EnableGracefulRestart asks the router to keep a node's routes for 120 s whenever its speaker stops.
	// Without it, the router does so in an upgrade, and for 9 s after a crash.
	// +optional
	EnableGracefulRestart bool `json:"enableGracefulRestart,omitempty"`
	// EBGPMultiHop allows a router in another AS to be more than one hop away.
	// +optional
	EBGPMultiHop bool `json:"ebgpMultiHop,omitempty"`
	// VRF names the node's VRF device to dial from.
	// +optional
	VRF string `json:"vrf,omitempty"`
	// DualStackAddressFamily has the session carry IPv4 and IPv6 routes, not only those of its own family.
	// +optional
	// +kubebuilder:default=false
	DualStackAddressFamily bool `json:"dualStackAddressFamily,omitempty"`
	// DisableMP is accepted and has no effect.
	// +optional
	// +kubebuilder:default=false
	DisableMP bool `json:"disableMP,omitempty"`
}

// SecretReference names a Secret.
//
// +structType=atomic
type SecretReference struct {
	// Name is the Secret's name.
	// +optional
	Name string `json:"name,omitempty"`
	// Namespace has no effect: the Secret is looked up in Fairlead's own namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// BGPPeerStatus is Fairlead's verdict on a BGPPeer.
type BGPPeerStatus struct {
	// Conditions holds Ready. It is True if the object is in force as written, with any warnings in its message, and
	// False if the message names a mistake to fix.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// BGPPeerList is a list of BGPPeer objects.
//
// +kubebuilder:object:root=true
type BGPPeerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BGPPeer `json:"items"`
}
