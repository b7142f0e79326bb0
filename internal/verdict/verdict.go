// Package verdict decides whether a Service is Ready, and why not. It sets what ipam and placement decide against what
// the speakers report. The controller writes the result and the command line prints it, so the two cannot disagree.
//
// An Evaluator gives the verdicts, and a Planner says which of them to write now. The package is pure: it is handed
// views of the cluster and the time, and does no I/O.
package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons of a Service's condition and warnings, besides those of ipam and placement.
const (
	Announced         reason.Reason = "Announced"
	Allocated         reason.Reason = "Allocated"
	Announcing        reason.Reason = "Announcing"
	NoBGPSession      reason.Reason = "NoBGPSession"
	ProxyARPSuspected reason.Reason = "ProxyARPSuspected"
	NodeAddress       reason.Reason = "NodeAddress"
	StatusContested   reason.Reason = "StatusContested"
)

// The reasons of a Service whose status lacks what the controller should have written. Only AsStored gives them.
const (
	NoController reason.Reason = "NoController"
	NotWritten   reason.Reason = "NotWritten"
)

// warningMark goes before each warning in a condition's message.
const warningMark = " | warning: "

// Verdict is all that there is to say about a Service. One that Fairlead does not serve has only the Record.
type Verdict struct {
	Record *view.ServiceRecord
	// Assignment differs from the Record's status if a write is due.
	Assignment ipam.Assignment
	Ready      bool
	Why        reason.Why
	Warnings   []reason.Why
	// LastOutage is the latest that is worth telling of, or zero. The controller sets it, from the history.
	LastOutage Outage
}

// Written reports whether the Service's status has the addresses that it should have.
func (v Verdict) Written() bool {
	return slices.Equal(v.Assignment.Addresses, v.Record.Status.Addresses)
}

// AsStored is the verdict for someone who looks at the cluster from outside the controller: a Service is not Ready
// until its addresses have been written.
func (v Verdict) AsStored(controllerRuns bool) Verdict {
	if v.Written() {
		return v
	}
	stored := v.Record.Status
	change := "give it " + ipam.List(v.Assignment.Addresses)
	if len(v.Assignment.Addresses) == 0 {
		change = fmt.Sprintf("take %s from it (%s)", ipam.List(stored.Addresses), v.Why.Detail)
	}
	v.Ready, v.Warnings = false, nil
	// Only a running controller knows that it has backed off, and which free addresses other hosts answered for. Its
	// condition says so.
	switch said := reason.Reason(stored.Ready.Reason); {
	case !controllerRuns:
		v.Why = reason.Why{
			Reason: NoController, Detail: "no controller is running; one would " + change, Fix: "start the controller",
		}
	case said == StatusContested:
		v.Why = backedOff(v.Record)
	case said == ipam.PoolExhausted && len(stored.Addresses) == 0:
		v.Why = reason.Why{
			Reason: said,
			Detail: "the controller found no address that it may give out, and says: " + stored.Ready.Message,
			Fix:    "add addresses to the pool, or take them off the hosts that use them",
		}
	default:
		v.Why = reason.Why{Reason: NotWritten, Detail: "the controller has yet to " + change}
	}
	return v
}

// Status is what the Service's status should say. For a Service that is no longer a LoadBalancer it is the zero value,
// which removes all that the controller wrote.
func (v Verdict) Status() view.ServiceStatus {
	if stored := v.Record.Status; v.Record.Foreign {
		// The addresses and the name of their pool may be its new load balancer's by now, so only the condition goes.
		return view.ServiceStatus{Addresses: stored.Addresses, Pool: stored.Pool}
	}
	provisional := make([]string, len(v.Assignment.Provisional))
	for i, addr := range v.Assignment.Provisional {
		provisional[i] = addr.String()
	}
	ready := condition(v.Ready, v.Why, v.Warnings...)
	if outage, found, news := v.outageToTell(); found && ready.Reason != "" {
		ready.Message += outageMark + outage.text()
		if news {
			ready.Since = outage.End
		}
	}
	var renumber string
	if v.Assignment.AwaitsLease() {
		renumber = v.Record.Status.Renumber
	}
	return view.ServiceStatus{
		Addresses:   v.Assignment.Addresses,
		Provisional: strings.Join(provisional, ","),
		Joined:      v.Assignment.Joined,
		Next:        v.Assignment.Next,
		Pool:        v.Assignment.Pool,
		Renumber:    renumber,
		Ready:       ready,
	}
}

func condition(ready bool, why reason.Why, warnings ...reason.Why) view.Condition {
	message := why.Message()
	for _, warning := range warnings {
		if !strings.Contains(message, warning.Message()) {
			message += warningMark + warning.Message()
		}
	}
	return view.Condition{True: ready, Reason: string(why.Reason), Message: message}
}
