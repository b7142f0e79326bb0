package diagnose

import (
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/history"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The states of a node's speaker.
const (
	SpeakerRunning  = "Running"
	SpeakerStopping = "Stopping"
	SpeakerDown     = "Down"
	SpeakerAbsent   = "Absent"
)

// Status is the whole install at a glance.
type Status struct {
	Namespace string `json:"namespace"`
	// Controller is the leader's identity, or empty if none runs.
	Controller string `json:"controller"`
	// Healthy is true if there are no Problems.
	Healthy  bool     `json:"healthy"`
	Problems []string `json:"problems"`
	// Findings are those of doctor's that need no further request. Those that Problems counts come first.
	Findings []Finding `json:"findings"`
	Pools    []Pool    `json:"pools"`
	Services []Service `json:"services"`
	Speakers []Speaker `json:"speakers"`
	Sessions []Session `json:"sessions"`
	// History has the latest entries, if the caller has added them.
	History []history.Entry `json:"history,omitempty"`
	// ControlPlanes are the API server's addresses that Fairlead holds.
	ControlPlanes []v1alpha1.ControlPlane `json:"controlPlanes,omitempty"`
	// Hint is advice that does not bear on Healthy.
	Hint string `json:"hint,omitempty"`
}

// Pool is a pool in force, and how full it is.
type Pool struct {
	Name   string   `json:"name"`
	Ranges []string `json:"ranges"`
	// Resolved has the ranges of each auto, subnet and dhcp entry, which are among Ranges too.
	Resolved   map[string][]string `json:"resolved,omitempty"`
	AutoAssign bool                `json:"autoAssign"`
	// Protocols are those of its advertisements: layer2, bgp, both or none.
	Protocols []string `json:"protocols"`
	// AllocationOnly is true if something else announces its addresses.
	AllocationOnly bool `json:"allocationOnly,omitempty"`
	// Usage has one entry for each family that the pool has.
	Usage []Usage `json:"usage"`
}

// Usage counts a pool's addresses of one family. Available stops at the largest int64.
type Usage struct {
	Family    view.Family `json:"family"`
	Assigned  int64       `json:"assigned"`
	Available int64       `json:"available"`
}

// Speaker is a node, and what its speaker last reported.
type Speaker struct {
	Node     string `json:"node"`
	State    string `json:"state"`
	Cordoned bool   `json:"cordoned,omitempty"`
	// Excluded is true if a label keeps the node from announcing.
	Excluded  bool     `json:"excluded,omitempty"`
	Version   string   `json:"version"`
	Links     []string `json:"links"`
	Announced int32    `json:"announced"`
	Warnings  []Note   `json:"warnings"`
	// HandOver is nil unless the speaker runs.
	HandOver *v1alpha1.HandOverStatus `json:"handOver,omitempty"`
}

// Session is a BGP session of a running speaker.
type Session struct {
	Node string `json:"node"`
	v1alpha1.Peer
}

// Status sums up the install, with the Services of one namespace or, if that is empty, of all.
func (s *Snapshot) Status(namespace string) Status {
	out := Status{
		Namespace: s.Namespace, Controller: s.Leader, Pools: s.pools(), Services: []Service{}, Speakers: []Speaker{},
		Sessions: []Session{}, ControlPlanes: s.controlPlanes(),
	}
	for _, v := range s.verdicts {
		if !v.Record.Foreign && (namespace == "" || v.Record.Key.Namespace == namespace) {
			out.Services = append(out.Services, s.service(v))
		}
	}
	for _, node := range s.cluster.Nodes {
		out.Speakers = append(out.Speakers, s.speaker(node))
		if node.HasRunningSpeaker() {
			for _, peer := range s.speakers[node.Name].Peers {
				out.Sessions = append(out.Sessions, Session{node.Name, peer})
			}
		}
	}
	findings := append(s.roleFindings(refusals{}), s.stateFindings()...)
	out.Problems, out.Findings = s.sumUp(append(findings, s.serviceFindings(namespace, findings)...))
	out.Healthy, out.Hint = len(out.Problems) == 0, s.rebalanceHint(out.Services)
	return out
}

// Pending says what keeps the install from being healthy and rolled out, or returns "".
func (s Status) Pending() string {
	pending := slices.Clone(s.Problems)
	for _, finding := range s.Findings {
		if finding.Reason == RollingOut {
			pending = append(pending, finding.Object+" is being rolled out")
		}
	}
	return strings.Join(pending, ", ")
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

func (s *Snapshot) pools() []Pool {
	// The allocator also counts what it would give out, were a controller there to write it.
	unwritten := map[netip.Addr]bool{}
	for addr := range s.allocator.Held() {
		unwritten[addr] = true
	}
	for _, v := range s.verdicts {
		for _, addr := range v.Record.Status.Addresses {
			delete(unwritten, addr)
		}
	}
	cfg, pools := s.cluster.Config, []Pool{}
	for _, p := range cfg.Pools {
		pool := Pool{Name: p.Name, AutoAssign: p.AutoAssign, AllocationOnly: p.AllocationOnly, Resolved: resolved(p),
			Ranges: []string{}, Protocols: []string{}, Usage: []Usage{}}
		var families []view.Family
		for _, r := range p.Auto.Without(p.Ranges) {
			pool.Ranges, families = append(pool.Ranges, r.String()), append(families, view.FamilyOf(r.From()))
		}
		if p.LeaseLimit() > 0 {
			families = append(families, view.IPv4)
		}
		if len(p.L2) > 0 {
			pool.Protocols = append(pool.Protocols, "layer2")
		}
		if len(p.BGP) > 0 {
			pool.Protocols = append(pool.Protocols, "bgp")
		}
		slices.Sort(families)
		for _, family := range slices.Compact(families) {
			usage := s.allocator.Usage(p.Name, family)
			for addr := range unwritten {
				if view.FamilyOf(addr) == family && cfg.PoolOf(addr) == p {
					usage.Assigned, usage.Available = usage.Assigned-1, min(usage.Available, math.MaxInt64-1)+1
				}
			}
			pool.Usage = append(pool.Usage, Usage{family, usage.Assigned, usage.Available})
		}
		pools = append(pools, pool)
	}
	return pools
}

func resolved(p *config.Pool) map[string][]string {
	entries := map[string][]string{}
	for _, entry := range p.Entries {
		ranges := p.Auto.Without(entry.Ranges)
		// An auto entry that is yet to get its first lease lacks nothing.
		if entry.Kind == config.RangeEntry || len(ranges) == 0 && len(entry.Ranges) > 0 {
			continue
		}
		entries[entry.Text] = []string{}
		for _, r := range ranges {
			entries[entry.Text] = append(entries[entry.Text], r.String())
		}
	}
	return entries
}

func (s *Snapshot) speaker(node *view.Node) Speaker {
	report := s.speakers[node.Name]
	out := Speaker{
		Node: node.Name, State: SpeakerRunning, Version: report.Version, Links: []string{}, Warnings: []Note{},
		Cordoned: node.Cordoned,
	}
	if _, labelled := node.Labels[placement.ExcludeLabel]; labelled {
		out.Excluded = !s.cluster.Eligible(node)
	}
	switch {
	case node.Speaker == nil:
		out.State = SpeakerAbsent
	case node.Lease == view.LeaseGone:
		out.State = SpeakerDown
	case node.Lease == view.LeaseStopping:
		out.State = SpeakerStopping
	}
	if !node.HasRunningSpeaker() {
		return out
	}
	out.Announced, out.HandOver = report.AnnouncedCount, s.speakerHandOver(node.Name)
	for _, link := range report.Links {
		out.Links = append(out.Links, link.Name)
	}
	for _, warning := range report.Warnings {
		out.Warnings = append(out.Warnings, reported(warning))
	}
	return out
}
