package verdict

import (
	"slices"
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

// witnessesOfADeath is how many speakers report on each node.
const witnessesOfADeath = 2

// deadNodes returns the nodes whose pods cannot answer. One speaker's word is enough once a node has lost its Lease.
// While that still runs the node may only be out of some nodes' reach, so all its witnesses must agree, they must be
// heard themselves, and the node must not have reported a fault of its own link.
func deadNodes(cluster *placement.Cluster) map[string]time.Time {
	unheard := map[string]bool{}
	for _, reporter := range cluster.Nodes {
		if reporter.HasRunningSpeaker() {
			for _, name := range reporter.Speaker.DeadNodes {
				unheard[name] = true
			}
		}
	}
	heard, witnesses := 0, map[string]int{}
	for _, reporter := range cluster.Nodes {
		if reporter.HasRunningSpeaker() && !unheard[reporter.Name] {
			heard++
			for _, name := range reporter.Speaker.DeadNodes {
				witnesses[name]++
			}
		}
	}
	dead := map[string]time.Time{}
	for name := range unheard {
		agreed := heard > 0 && witnesses[name] >= min(heard, witnessesOfADeath)
		if node := cluster.Node(name); !node.HasRunningSpeaker() || agreed && !reportsLinkFault(node.Speaker) {
			dead[name] = time.Time{}
		}
	}
	return dead
}

func reportsLinkFault(speaker *view.Speaker) bool {
	return len(speaker.IsolatedLinks) > 0 ||
		slices.ContainsFunc(speaker.Links, func(link view.Link) bool { return link.NoCarrier })
}
