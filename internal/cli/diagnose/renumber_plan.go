package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Renumbering is the move of a stranded Service.
type Renumbering struct {
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	DryRun    bool        `json:"dryRun"`
	Moves     []ipam.Move `json:"moves"`
	// Ready is true if the Service was announced when the command ended.
	Ready bool `json:"ready"`
	// Message is that of its condition then.
	Message string `json:"message"`
}

// Key names the Service.
func (r Renumbering) Key() view.Key { return view.Key{Namespace: r.Namespace, Name: r.Name} }

// Renumberings are the moves of all stranded Services.
type Renumberings struct {
	DryRun   bool          `json:"dryRun"`
	Services []Renumbering `json:"services"`
	Refused  []Refusal     `json:"refused"`
}

// Refusal says why a stranded Service keeps its address.
type Refusal struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Message   string `json:"message"`
}

// PlanRenumbering says where a Service would move, or why it cannot.
func (s *Snapshot) PlanRenumbering(ctx context.Context, key view.Key) (Renumbering, error) {
	v, known := s.verdictOn(key)
	if !known {
		if _, err := s.get(ctx, key); err != nil {
			return Renumbering{}, err
		}
	}
	return s.planRenumbering(key, v)
}

// PlanRenumberings plans for each stranded Service of a namespace or, if that is empty, of all. Each plan allows for
// the addresses that those before it take.
func (s *Snapshot) PlanRenumberings(namespace string) Renumberings {
	plans := Renumberings{DryRun: true, Services: []Renumbering{}, Refused: []Refusal{}}
	trial, asked := *s, renumberRequests{source{s.Mirror, s.inForce}, map[view.Key]string{}}
	trial.decide(asked)
	for _, v := range trial.verdicts {
		key := v.Record.Key
		if namespace != "" && key.Namespace != namespace ||
			!slices.ContainsFunc(v.Warnings, func(why reason.Why) bool { return why.Reason == ipam.Stranded }) {
			continue
		}
		plan, err := trial.planRenumbering(key, v)
		if err != nil {
			plans.Refused = append(plans.Refused, Refusal{key.Namespace, key.Name, err.Error()})
			continue
		}
		plans.Services, asked.requests[key] = append(plans.Services, plan), plan.Request()
		trial.evaluator.Update(verdict.Changes{Services: []view.Key{key}}, time.Now())
	}
	return plans
}

// Request is the value of the annotation that asks for the moves.
func (r Renumbering) Request() string {
	var from []string
	for _, move := range r.Moves {
		from = append(from, move.From.String())
	}
	return strings.Join(from, ",")
}

// renumberRequests is the cluster as it would be if some Services had asked to be renumbered.
type renumberRequests struct {
	source
	requests map[view.Key]string
}

func (r renumberRequests) Record(key view.Key) *view.ServiceRecord {
	record := r.source.Record(key)
	if request, asked := r.requests[key]; asked && record != nil {
		record = new(*record)
		record.Version, record.Status.Renumber = record.Version+" asked", request
	}
	return record
}

func (s *Snapshot) planRenumbering(key view.Key, v verdict.Verdict) (Renumbering, error) {
	plan := Renumbering{Namespace: key.Namespace, Name: key.Name, DryRun: true}
	moves, err := s.allocator.Moves(key)
	if err != nil {
		return plan, err
	}
	if !v.Written() {
		return plan, fmt.Errorf("%s is not renumbered while a change waits: %s", key, s.service(v).Message)
	}
	for _, move := range moves {
		if !move.To.IsValid() {
			continue
		}
		holders := slices.DeleteFunc(s.evaluator.Holders(move.From),
			func(h placement.Holder) bool { return h.Service.Key != key })
		l2, bgp := s.cluster.Layer2(move.To, holders), s.cluster.BGP(move.To, holders)
		if v.Ready && len(l2.Candidates)+len(bgp.Nodes) == 0 && !s.cluster.Config.PoolOf(move.To).AllocationOnly {
			why := l2.Refusal
			if bgp.Advertised {
				why = bgp.Refusal
			}
			return plan, fmt.Errorf("%s keeps %s, since it would be unreachable at %s: %s",
				key, move.From, move.To, why.Message())
		}
	}
	plan.Moves, plan.Ready, plan.Message = moves, v.Ready, v.Why.Message()
	return plan, nil
}
