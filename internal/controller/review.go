package controller

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Review is what a controller that started now would decide. The command line reports from it, so that the two cannot
// disagree. It writes nothing.
type Review struct {
	Cluster   *placement.Cluster
	Allocator *ipam.Allocator
	// Services has every LoadBalancer Service, of whatever class, by namespace and name.
	Services []Verdict

	controller *controller
}

// Verdict is how a Service stands. For one of another class, it has only the Record.
type Verdict struct {
	Record *mirror.ServiceRecord
	// Assignment differs from the Record's status if a write is due.
	Assignment ipam.Assignment
	Ready      bool
	Why        reason.Why
	Warnings   []reason.Why
}

// NewReview decides on a mirror that has been read once, and not yet drained.
func NewReview(m *mirror.Mirror, renumberStranded bool) *Review {
	c := &controller{
		Options: Options{RenumberStranded: renumberStranded}, mirror: m, allocator: ipam.New(),
		services: map[view.Key]*service{}, conflicts: conflicts{shunnedUntil: map[netip.Addr]time.Time{}},
	}
	c.decide(m.Drain(), time.Now())
	r := &Review{Cluster: c.cluster, Allocator: c.allocator, controller: c}
	places := map[netip.Addr]placed{}
	for _, key := range slices.SortedFunc(maps.Keys(c.services), view.Key.Compare) {
		switch s := c.services[key]; {
		case s.record.Foreign:
			r.Services = append(r.Services, Verdict{Record: s.record})
		case s.record.Service != nil && s.known:
			v := c.judge(key, places)
			r.Services = append(r.Services, Verdict{s.record, v.Assignment, v.ready, v.why, v.warnings})
		}
	}
	return r
}

// Holders returns the Services to which an address is assigned, as placement needs them, oldest first.
func (r *Review) Holders(addr netip.Addr) []placement.Holder { return r.controller.holders(addr) }

// Withheld returns the warning on a pool that holds addresses which the nodes need, or nil.
func (r *Review) Withheld(pool string) *reason.Why { return r.controller.withheld(pool) }
