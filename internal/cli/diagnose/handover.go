package diagnose

import (
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// NodesApart is the reason of the advice that hand-over works on two nodes, but not between them.
const NodesApart reason.Reason = "NodesApart"

// AddressHandOver says what becomes of the connections that an address had before it moved to its node.
type AddressHandOver struct {
	// Off says why that node cannot keep them.
	Off *Note `json:"off,omitempty"`
	// From is the node to which it passes them on, if it does.
	From string `json:"from,omitempty"`
}

// speakerHandOver returns nil for a node with no running speaker.
func (s *Snapshot) speakerHandOver(node string) *v1alpha1.HandOverStatus {
	if !s.cluster.Node(node).HasRunningSpeaker() {
		return nil
	}
	return s.speakers[node].HandOver
}

// addressHandOver returns nil if there is nothing to say.
func (s *Snapshot) addressHandOver(owner string, addr netip.Addr) *AddressHandOver {
	speaker := s.speakerHandOver(owner)
	if speaker == nil {
		return nil
	}
	if speaker.Off != nil {
		return &AddressHandOver{Off: new(reported(*speaker.Off))}
	}
	for _, h := range speaker.InProgress {
		if slices.Contains(h.Addresses, addr.String()) {
			return &AddressHandOver{From: h.From}
		}
	}
	return nil
}

// connectionsOf returns how many connections a node carries for addresses that it has lost, or nil if it has yet to
// count them. A node without hand-over is handed none.
func connectionsOf(h *v1alpha1.HandOverStatus) *int32 {
	switch {
	case h == nil:
		return nil
	case h.Connections == nil && h.Off != nil && !untested(h):
		return new(int32(0))
	}
	return h.Connections
}

// untested reports whether hand-over is off only because a speaker has just started.
func untested(h *v1alpha1.HandOverStatus) bool {
	return h.Off != nil && reason.Reason(h.Off.Reason) == handover.HandOverUntested
}

// handOverAdvice names the nodes without hand-over, and those between which it fails. That is no finding, since the
// user may have opted out, or be unable to change the network.
func (s *Snapshot) handOverAdvice() (advice []Finding) {
	for _, node := range s.cluster.Nodes {
		switch h := s.speakerHandOver(node.Name); {
		case h == nil:
		case h.Off != nil:
			advice = append(advice, Finding{adviceSeverity, nodeObject(node.Name), reported(*h.Off)})
		default:
			apart := slices.DeleteFunc(slices.Clone(h.Unreached), func(name string) bool {
				other := s.cluster.Node(name)
				return !other.HasRunningSpeaker() || !other.Speaker.HandOver || view.HandsOver(node, other)
			})
			if len(apart) > 0 {
				advice = append(advice, Finding{adviceSeverity, nodeObject(node.Name), Note{
					NodesApart,
					"connections break when an address or a route moves between it and " + some(apart) +
						", since test packets do not get through",
					"hand-over needs the nodes on one subnet, with no filter on source addresses between them",
				}})
			}
		}
	}
	slices.SortStableFunc(advice, bySeverityAndReason)
	return advice
}
