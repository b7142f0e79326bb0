package verdict

import (
	"fmt"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// maxWithheld is how many of a pool's reserved addresses its condition spells out.
const maxWithheld = 4

// Withheld returns the warning on a pool that holds addresses which the nodes need, or nil.
func (e *Evaluator) Withheld(pool string) *reason.Why {
	addrs := e.allocator.Withheld(pool)
	if len(addrs) == 0 {
		return nil
	}
	var uses []string
	for _, addr := range addrs[:min(len(addrs), maxWithheld)] {
		uses = append(uses, fmt.Sprintf("%s is %s", addr, e.cluster.Reserved()[addr].What))
	}
	if more := len(addrs) - len(uses); more > 0 {
		uses = append(uses, fmt.Sprintf("and %d more", more))
	}
	return &reason.Why{
		Reason: placement.ReservedAddress,
		Detail: "some addresses are not given out: " + strings.Join(uses, ", "),
		Fix:    "leave them out of the pool, or list one alone if you mean it",
	}
}

// Pool adds to the configuration's verdict on a pool what only the nodes can tell.
func (e *Evaluator) Pool(v config.Verdict) config.Verdict {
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
