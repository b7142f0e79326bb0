package speaker

import (
	"testing"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/announce/announcetest"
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
