package diagnose

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// OldSpeaker is the reason for which a speaker that does not report on hand-over has none.
const OldSpeaker reason.Reason = "OldSpeaker"

// SpeakerHandOver says whether connections survive when an address moves to a node.
type SpeakerHandOver struct {
	Enabled bool `json:"enabled"`
	// Off says why not.
	Off        *Note               `json:"off,omitempty"`
	InProgress []v1alpha1.HandOver `json:"inProgress,omitempty"`
}

// AddressHandOver says what becomes of the connections that an address had before it moved to its node.
type AddressHandOver struct {
	// Off says why that node cannot keep them.
	Off *Note `json:"off,omitempty"`
	// From is the node to which it passes them on until a time, if it does.
	From  string    `json:"from,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// speakerHandOver returns nil for a node with no running speaker.
func (s *Snapshot) speakerHandOver(node string) *SpeakerHandOver {
	details := s.details[node]
	off := reported(reason.Reason(details.HandOverOff.Reason), details.HandOverOff.Message)
	switch {
	case !s.cluster.Node(node).HasRunningSpeaker():
		return nil
	case details.HandOver:
		return &SpeakerHandOver{Enabled: true, InProgress: details.HandOvers}
	case off.Reason == "":
		off = Note{
			OldSpeaker, "the speaker's version has no hand-over, so a move to this node breaks connections",
			"upgrade Fairlead",
		}
	}
	return &SpeakerHandOver{Off: &off}
}

// addressHandOver returns nil if there is nothing to say.
func (s *Snapshot) addressHandOver(owner string, addr netip.Addr) *AddressHandOver {
	speaker := s.speakerHandOver(owner)
	if speaker == nil {
		return nil
	}
	if !speaker.Enabled {
		return &AddressHandOver{Off: speaker.Off}
	}
	for _, h := range speaker.InProgress {
		if slices.Contains(h.Addresses, addr.String()) {
			return &AddressHandOver{From: h.From, Until: h.Until}
		}
	}
	return nil
}

// handOverAdvice names the nodes without hand-over. That is no finding, since the user may have opted out.
func (s *Snapshot) handOverAdvice() (advice []Finding) {
	for _, node := range s.cluster.Nodes {
		if h := s.speakerHandOver(node.Name); h != nil && !h.Enabled {
			advice = append(advice, Finding{config.Warning, nodeObject(node.Name), *h.Off})
		}
	}
	slices.SortStableFunc(advice, bySeverityAndReason)
	return advice
}
