package verdict

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// leaseGrace is the time that a starting speaker gets between writing its Speaker object and taking its Lease.
const leaseGrace = 3 * time.Second

// StaleSpeakers finds the Speaker objects that still tell of sessions and addresses after their speakers have gone.
// The zero value is ready for use.
type StaleSpeakers struct {
	// since has the nodes that have a Speaker object and no Lease. The time is zero once Due has returned the node.
	since map[string]time.Time
}

// Due returns the nodes whose Speaker objects are to be cleared now. It returns each once for each loss of its Lease,
// since a speaker that runs without one would only write its report again.
func (s *StaleSpeakers) Due(nodes []*view.Node, now time.Time) []string {
	var due []string
	before := s.since
	s.since = map[string]time.Time{}
	for _, node := range nodes {
		if node.Speaker == nil || node.Lease != view.LeaseGone {
			continue
		}
		since, known := before[node.Name]
		switch {
		case !known:
			since = now
		case !since.IsZero() && now.Sub(since) >= leaseGrace && !node.Speaker.Cleared:
			since, due = time.Time{}, append(due, node.Name)
		}
		s.since[node.Name] = since
	}
	return due
}

// deadNodes returns the nodes that a running speaker cannot hear, and whose own speakers have lost their Leases. One
// that still renews its Lease is only out of that speaker's reach.
func deadNodes(cluster *placement.Cluster) map[string]time.Time {
	dead := map[string]time.Time{}
	for _, reporter := range cluster.Nodes {
		if !reporter.HasRunningSpeaker() {
			continue
		}
		for _, name := range reporter.Speaker.DeadNodes {
			if !cluster.Node(name).HasRunningSpeaker() {
				dead[name] = time.Time{}
			}
		}
	}
	return dead
}
