package speaker

import (
	"net/netip"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/announce/announcetest"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

type fakeHistory struct {
	host    *announcetest.Host
	entries []v1alpha1.HistoryEntry
}

func (h *fakeHistory) Earlier() ([]v1alpha1.HistoryEntry, bool) { return nil, true }

func (h *fakeHistory) Put(entries []v1alpha1.HistoryEntry) {
	h.host.Lock()
	defer h.host.Unlock()
	h.entries = entries
}

func TestASpeakerRecordsAnOutageOnlyOfWhatWasServed(t *testing.T) {
	withRig(t, func(r *rig) {
		r.service("web", "10.77.0.200")
		for _, r.mirror.noEndpoints = range []bool{true, false, true, false} {
			r.sync()
		}
		got := r.history.entries
		if len(got) != 1 || got[0].Reason != "NoEndpoints" || got[0].DarkMilliseconds/1000 != 10 || got[0].Ongoing {
			r.Errorf("the history is %+v", got)
		}
	})
}

func TestASpeakerRecordsThatNoSessionCarriedAService(t *testing.T) {
	withRig(t, func(r *rig) {
		pool := r.mirror.config.Pools[0]
		pool.L2, pool.BGP = nil, []config.BGPAdvertisement{{Name: "all", AggregationLength: 32}}
		// Only cedar has the peer, so this speaker opens no session.
		r.mirror.config.Peers = []config.Peer{{
			Name: "tor", Address: netip.MustParseAddr("10.77.0.1"),
			NodeSelectors: config.Selectors{labels.SelectorFromSet(labels.Set{"rack": "a"})},
		}}
		r.service("web", "10.77.0.200")
		for _, state := range []string{"down", "up", "restarting", "up", "down", "up"} {
			cedar := announcetest.Node("cedar", 12)
			cedar.Labels, cedar.Speaker.Links = map[string]string{"rack": "a"}, nil
			switch state {
			case "up":
				cedar.Speaker.Peers = []view.Peer{{Name: "tor", Established: true, Families: []view.Family{view.IPv4}}}
			case "restarting":
				cedar.Lease = view.LeaseStopping
			}
			r.mirror.nodes = map[string]*view.Node{"birch": r.mirror.nodes["birch"], "cedar": cedar}
			r.sync()
		}
		got := r.history.entries
		if len(got) != 1 || got[0].Reason != "NoBGPSession" || got[0].DarkMilliseconds/1000 != 10 || got[0].Ongoing {
			r.Errorf("the history is %+v", got)
		}
	})
}
