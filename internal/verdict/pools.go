package verdict

import (
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// maxWithheld is how many of a pool's reserved addresses its condition spells out.
const maxWithheld = 4

// Withheld returns the warning on a pool that holds addresses which the nodes or the cluster need, or nil.
func (e *Evaluator) Withheld(pool string) *reason.Why {
	withheld := e.allocator.Withheld(pool)
	if len(withheld) == 0 {
		return nil
	}
	var uses []string
	for _, w := range withheld {
		uses = append(uses, w.Why.Detail)
	}
	why := &reason.Why{
		Reason: placement.ReservedAddress,
		Detail: "some addresses are not given out: " + reason.List(uses, maxWithheld),
		Fix:    "leave them out of the pool, or list one alone if you mean it",
	}
	if i := slices.IndexFunc(withheld, func(w ipam.Withheld) bool { return w.ClusterIP }); i >= 0 {
		why.Fix = withheld[i].Why.Fix + ", from which a new Service may get any address as its cluster IP"
	}
	return why
}

// Pool adds to the configuration's status of a pool what only the nodes can tell.
func (e *Evaluator) Pool(v config.Status) config.Status {
	warning := e.Withheld(v.Object.Name)
	if warning == nil || !v.Ready {
		return v
	}
	// A condition has one reason, and an earlier warning keeps it.
	cause := warning.Reason
	if v.Warned {
		cause = v.Why.Reason
	}
	v.Warned, v.Why = true, reason.Why{Reason: cause, Detail: condition(v.Ready, v.Why, *warning).Message}
	return v
}
