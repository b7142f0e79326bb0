package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The reasons of findings on the control plane, besides its members' own.
const (
	NoHolder        reason.Reason = "NoHolder"        // no member holds the API server's address
	MemberAway      reason.Reason = "MemberAway"      // a member's process is not heard
	APIServerFailed reason.Reason = "APIServerFailed" // a member's API server is down or not ready
)

const controlPlaneKind = "ControlPlane"

// controlPlanes returns one view of each address of the API server. The speaker of a dead node leaves its last report
// behind, so the view is taken, if possible, from a node whose member all others hear.
func (s *Snapshot) controlPlanes() (planes []v1alpha1.ControlPlane) {
	type witness struct{ address, node string }
	away := map[witness]bool{}
	s.eachControlPlane(func(_ string, plane v1alpha1.ControlPlane) {
		for _, m := range plane.Members {
			away[witness{plane.Address, m.Name}] = away[witness{plane.Address, m.Name}] || !m.Running
		}
	})
	for _, fromAway := range []bool{false, true} {
		s.eachControlPlane(func(node string, plane v1alpha1.ControlPlane) {
			known := slices.ContainsFunc(planes,
				func(p v1alpha1.ControlPlane) bool { return p.Address == plane.Address })
			if plane.Problems = nil; !known && away[witness{plane.Address, node}] == fromAway {
				planes = append(planes, plane)
			}
		})
	}
	slices.SortFunc(planes, func(a, b v1alpha1.ControlPlane) int { return cmp.Compare(a.Address, b.Address) })
	return planes
}

func (s *Snapshot) eachControlPlane(visit func(node string, plane v1alpha1.ControlPlane)) {
	for _, node := range s.cluster.Nodes {
		if node.HasRunningSpeaker() {
			for _, plane := range s.speakers[node.Name].ControlPlanes {
				visit(node.Name, plane)
			}
		}
	}
}

func (s *Snapshot) controlPlaneFindings() (findings []Finding) {
	const readLog = "read the log of fairlead control-plane on "
	add := func(severity config.Severity, address string, note Note) {
		findings = append(findings, Finding{severity, controlPlaneKind + "/" + address, note})
	}
	for _, plane := range s.controlPlanes() {
		if plane.Holder == "" {
			add(config.Error, plane.Address, Note{NoHolder, "no member holds the address", readLog + "any member"})
		}
		for _, m := range plane.Members {
			if !m.Running {
				add(config.Warning, plane.Address, Note{
					MemberAway, fmt.Sprintf("member %q is not heard, so it cannot take the address", m.Name),
					"check that " + m.Address + " is up, and " + readLog + "it; " +
						"a removed member is forgotten in 10 minutes",
				})
			}
			if health := report.Health(m.Server); health == report.Down || health == report.Unready {
				add(config.Warning, plane.Address, Note{
					APIServerFailed, fmt.Sprintf("the API server of member %q is %s", m.Name, health.Text()),
					"read the log of the API server on " + m.Address + ", and check etcd",
				})
			}
		}
	}
	s.eachControlPlane(func(node string, plane v1alpha1.ControlPlane) {
		for _, problem := range plane.Problems {
			note := reported(problem)
			note.Message, note.Fix = fmt.Sprintf("on node %q, %s", node, note.Message), cmp.Or(note.Fix, readLog+node)
			add(config.Warning, plane.Address, note)
		}
	})
	return findings
}
