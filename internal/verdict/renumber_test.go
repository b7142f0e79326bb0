package verdict

import (
	"testing"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestARequestToRenumberStandsOnlyWhileALeaseIsPending(t *testing.T) {
	v := Verdict{Record: &view.ServiceRecord{Status: view.ServiceStatus{Renumber: "10.0.0.1"}}}
	if got := v.Status().Renumber; got != "" {
		t.Errorf("the request %q outlasts its answer", got)
	}
	v.Assignment.Warnings = []reason.Why{{Reason: config.LeasePending}}
	if got := v.Status().Renumber; got != "10.0.0.1" {
		t.Errorf("while a lease is pending the request is %q", got)
	}
}
