package diagnose

import (
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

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

// handOverAdvice names the nodes without hand-over. That is no finding, since the user may have opted out.
func (s *Snapshot) handOverAdvice() (advice []Finding) {
	for _, node := range s.cluster.Nodes {
		if h := s.speakerHandOver(node.Name); h != nil && h.Off != nil {
			advice = append(advice, Finding{adviceSeverity, nodeObject(node.Name), reported(*h.Off)})
		}
	}
	slices.SortStableFunc(advice, bySeverityAndReason)
	return advice
}
