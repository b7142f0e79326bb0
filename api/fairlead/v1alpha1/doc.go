// Package v1alpha1 holds the kinds and names of the fairlead.io API group.
//
// +kubebuilder:object:generate=true
// +groupName=fairlead.io
package v1alpha1

import "k8s.io/apimachinery/pkg/runtime/schema"

// GroupVersion is the API group and version of the kinds in this package.
var GroupVersion = schema.GroupVersion{Group: "fairlead.io", Version: "v1alpha1"}

const (
	// ConfigLabel marks a ConfigMap whose values are configuration documents.
	ConfigLabel = "fairlead.io/config"
	// ReadyCondition is the Service condition that says whether its addresses are announced, and if not, why.
	ReadyCondition = "fairlead.io/Ready"
	// JoinedCondition is, with IPv4 or IPv6 after it, the condition of a Service that shares an address which another
	// held first. Its time orders the holders, and stands in the status so that no tenant can edit it.
	JoinedCondition = "fairlead.io/Joined"
	// NextCondition is, with IPv4 or IPv6 after it, the condition of a Service that is to exchange its address. The
	// message is the new address, which speakers claim first, so that the old one stays if another host answers.
	NextCondition = "fairlead.io/Next"
	// ProvisionalAnnotation lists, with commas between them, the addresses of a Service that have never been
	// announced. The controller writes it together with the addresses.
	ProvisionalAnnotation = "fairlead.io/provisional-addresses"
	// RenumberAnnotation lists stranded addresses that a Service is to exchange for others. The controller does that
	// if a pool has any for it, and removes the annotation either way.
	RenumberAnnotation = "fairlead.io/renumber"
	// MoveAnnotation names a node that ranks first, among those that are otherwise equal, for a Service's layer 2
	// addresses. The commands move and rebalance set it, and remove it when the addresses have moved.
	MoveAnnotation = "fairlead.io/move-to"
	// ConflictCheckAnnotation is "false" on a pool whose addresses are to be announced even if another host answers
	// for them, as a router with proxy ARP does.
	ConflictCheckAnnotation = "fairlead.io/conflict-check"
	// AnnounceAnnotation is "false" on a pool whose addresses are only given out, because something else, such as the
	// CNI, announces them.
	AnnounceAnnotation = "fairlead.io/announce"
	// SpeakerLeaseLabel marks a speaker's Lease.
	SpeakerLeaseLabel = "fairlead.io/speaker"
	// StoppingAnnotation is on the Lease of a speaker that was told to stop and is expected back.
	// Its value is "upgrade" if the speaker is being replaced by a new one, and else "true".
	StoppingAnnotation = "fairlead.io/stopping"
)

// StoppingForUpgrade is a value of StoppingAnnotation.
const StoppingForUpgrade = "upgrade"
