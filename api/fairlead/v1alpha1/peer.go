package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PeerEstablished is the State of a session that carries routes.
const PeerEstablished = "Established"

// The values in a Peer's Families.
const (
	FamilyIPv4 = "IPv4"
	FamilyIPv6 = "IPv6"
)

// The reasons of a Peer's Problems.
const (
	PeerDown     = "SessionDown"
	PeerDegraded = "SessionDegraded"
	PeerBFDDown  = "BFDDown"
)

// Peer is the state of one BGP session.
type Peer struct {
	// Name is the BGPPeer's name.
	Name string `json:"name"`
	// Address is the router's address. It is empty while an unnumbered peer has not been found.
	// +optional
	Address string `json:"address,omitempty"`
	// State is the session's state, as RFC 4271 names it: Idle, Connect, Active, OpenSent, OpenConfirm or Established.
	State string `json:"state"`
	// Since is when the session last came up or went down.
	// +optional
	Since metav1.Time `json:"since,omitzero"`
	// Families are those whose routes the session carries now: IPv4, IPv6 or both. It is empty unless the session is
	// established.
	// +optional
	Families []string `json:"families,omitempty"`
	// Message says which settings of the BGPPeer an established session does not meet, and how to fix that.
	// +optional
	Message string `json:"message,omitempty"`
	// Problems are what is wrong now, each with its own fix: the parts of lastError while the session is down, and
	// otherwise of message and bfdMessage.
	// +optional
	Problems []Note `json:"problems,omitempty"`
	// PrefixesSent is the number of prefixes that the session carries.
	// +optional
	PrefixesSent int32 `json:"prefixesSent"`
	// BFD is the state of the BFD session: Up, Init, Down or AdminDown, or Unavailable if it could not start. It is
	// empty if the peer has no BFD profile.
	// +optional
	BFD string `json:"bfd,omitempty"`
	// BFDMessage says why BFD is not up, or which of the profile's settings are not in use.
	// +optional
	BFDMessage string `json:"bfdMessage,omitempty"`
	// LastError says why the session last failed, and what to check.
	// +optional
	LastError string `json:"lastError,omitempty"`
}
