package v1alpha1

import (
	"encoding/json"
	"time"
)

// DetailsAnnotation is on a Speaker, and holds its SpeakerDetails as JSON.
const DetailsAnnotation = "fairlead.io/details"

// SpeakerDetails is the part of a speaker's report that the CRD of release 0.1.0 has no fields for. An upgrade may
// change only the image, and so keep that CRD, under which a status with other fields cannot be applied.
//
// +kubebuilder:object:generate=false
type SpeakerDetails struct {
	// HandOver is true if connections survive when an address moves to the node.
	HandOver bool `json:"handOver,omitempty"`
	// HandOverOff says why HandOver is false, and what would fix that.
	HandOverOff Warning `json:"handOverOff,omitzero"`
	// HandOvers are those in progress on the node.
	HandOvers []HandOver `json:"handOvers,omitempty"`
	// KubeProxyHealthy is true if kube-proxy passes its health check on the node.
	KubeProxyHealthy bool `json:"kubeProxyHealthy,omitempty"`
	// Faults are those that the speaker has found, on its own node or on others.
	Faults []Fault `json:"faults,omitempty"`
	// PortMACs holds, for each link on a bond, the other MACs that its frames can carry.
	PortMACs map[string][]string `json:"portMACs,omitempty"`
	// Deprecated holds, for each link, those of its IPv6 addresses whose preferred lifetime is over.
	Deprecated map[string][]string `json:"deprecated,omitempty"`
	// DHCP is true if the speaker can get leases for pools with a dhcp entry.
	DHCP bool `json:"dhcp,omitempty"`
	// DHCPLeases are the leases that it gets and renews.
	DHCPLeases []DHCPLease `json:"dhcpLeases,omitempty"`
}

// Fault says that a node is up, but does not serve its layer 2 addresses.
//
// +kubebuilder:object:generate=false
type Fault struct {
	// Node has the fault.
	Node string `json:"node"`
	// Reason is a stable, CamelCase name for its kind.
	Reason string `json:"reason"`
	// Detail says what was seen.
	Detail string `json:"detail"`
	// Fix says what to do about it.
	Fix string `json:"fix"`
}

// HandOver says that a node passes the packets of older connections on to the node that its addresses came from.
//
// +kubebuilder:object:generate=false
type HandOver struct {
	// From is the node that had the addresses before.
	From string `json:"from"`
	// Count is the number of addresses.
	Count int32 `json:"count"`
	// Addresses lists the lowest 64 of them.
	Addresses []string `json:"addresses"`
	// Until is when the last of them reaches the time limit.
	Until time.Time `json:"until"`
}

// Annotations returns the annotations of a Speaker that has these details.
func (d SpeakerDetails) Annotations() (map[string]string, error) {
	text, err := json.Marshal(d)
	return map[string]string{DetailsAnnotation: string(text)}, err
}

// Details returns the Speaker's details. They are empty for a speaker of release 0.1.0.
func (s *Speaker) Details() SpeakerDetails {
	var details SpeakerDetails
	if json.Unmarshal([]byte(s.Annotations[DetailsAnnotation]), &details) != nil {
		return SpeakerDetails{}
	}
	return details
}
