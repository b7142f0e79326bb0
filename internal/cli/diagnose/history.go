package diagnose

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-lb/fairlead/internal/history"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// latestEntries is how much of the history is shown beside something else.
const latestEntries = 5

// History is what has happened to Services.
type History struct {
	// Entries has the oldest first.
	Entries []history.Entry `json:"entries"`
	// From and To are the period that was asked for. With no limit, it begins with the first entry.
	From time.Time `json:"-"`
	To   time.Time `json:"-"`
}

// History returns what has happened to a Service, even to one that has been deleted. A key with no name stands for a
// namespace, and the zero key for all. Unless since is 0, it leaves out what ended longer ago.
func (s *Snapshot) History(ctx context.Context, key view.Key, since time.Duration) (History, error) {
	h := History{To: s.api.Now()}
	resource := kube.Histories.GroupResource().String()
	switch err := s.historiesUnread; {
	case apierrors.IsNotFound(err):
		return h, fmt.Errorf("the cluster does not serve %s, so nothing is recorded; upgrade Fairlead with its CRDs",
			resource)
	case err != nil:
		return h, fmt.Errorf("listing %s: %w", resource, err)
	}
	if h.Entries = s.entries(key); len(h.Entries) > 0 {
		h.From = h.Entries[0].Time
	} else if key.Name != "" {
		if _, err := s.get(ctx, key); err != nil {
			return h, err
		}
	}
	if since > 0 {
		h.From = h.To.Add(-since)
		h.Entries = slices.DeleteFunc(h.Entries, func(e history.Entry) bool { return e.End().Before(h.From) })
	}
	return h, nil
}

// Latest returns History's last few entries. There are none if the history cannot be read.
func (s *Snapshot) Latest(key view.Key) []history.Entry {
	entries := s.entries(key)
	return entries[max(0, len(entries)-latestEntries):]
}

func (s *Snapshot) entries(of view.Key) []history.Entry {
	isDark := func(key view.Key) bool {
		v, exists := s.verdictOn(key)
		return exists && !v.Record.Foreign && (!s.asStored(v).Ready || s.podsUnheard(key, v.Record.Status.Addresses))
	}
	return slices.DeleteFunc(history.Merge(s.histories, s.api.Now(), isDark), func(e history.Entry) bool {
		key := e.Key()
		return of.Namespace != "" && key.Namespace != of.Namespace || of.Name != "" && key.Name != of.Name
	})
}

// podsUnheard reports whether the speakers have lost the nodes of all of a Service's pods. They begin an outage then,
// while the verdict may wait for a second witness, or for those nodes' Leases to run out.
func (s *Snapshot) podsUnheard(key view.Key, addresses []netip.Addr) bool {
	dead := map[string]time.Time{}
	for _, node := range s.cluster.Nodes {
		if node.Lease == view.LeaseHeld {
			for _, name := range s.speakers[node.Name].DeadNodes {
				dead[name] = time.Time{}
			}
		}
	}
	return slices.ContainsFunc(addresses, func(addr netip.Addr) bool {
		lost, _ := placement.LostPods(s.Mirror.Endpoints(key, view.FamilyOf(addr)), dead)
		return lost != nil
	})
}
