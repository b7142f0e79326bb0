package verdict

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// A person may edit a status once or twice. Three times running, each within a minute of our write, is a program.
	overwritesBeforeBackOff = 3
	overwriteWindow         = time.Minute
	// The controller then tries again ever more rarely, since only trying shows that the other writer has gone.
	firstBackOff   = 10 * time.Second
	longestBackOff = 5 * time.Minute
)

const stopOtherWriter = "leave Services to one load balancer: start k3s with --disable=servicelb, " +
	"remove a second MetalLB, or give each load balancer a loadBalancerClass"

// overwrites counts how often another program has replaced the addresses that the controller wrote on one Service.
type overwrites struct {
	// mu is needed because writes finish on other goroutines.
	mu sync.Mutex
	// last is the controller's last write of addresses. It is nil once that has been overwritten.
	last *addressWrite
	// notedOver is the version of the Service that the last write replaced.
	notedOver string
	count     int
	until     time.Time
	// told is true once the condition has been written for this back-off. The other program may remove that too.
	told bool
}

type addressWrite struct {
	addresses []netip.Addr
	at        time.Time
}

// wroteAddresses notes that a write over a version of the Service has been stored.
func (o *overwrites) wroteAddresses(over *view.ServiceRecord, addresses []netip.Addr, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	// A write is noted twice, from the watch and from its response, and may be overwritten in between.
	if !slices.Equal(over.Status.Addresses, addresses) && over.Version != o.notedOver {
		o.last, o.notedOver = &addressWrite{addresses, now}, over.Version
	}
}

// wroteCondition notes that the condition now tells of the back-off.
func (o *overwrites) wroteCondition() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.told = true
}

// backOff looks at a Service as it is now stored, and returns until when its addresses are to be left alone.
func (o *overwrites) backOff(record *view.ServiceRecord, now time.Time) (until time.Time, told bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.last != nil && record.Version != o.notedOver && !slices.Equal(record.Status.Addresses, o.last.addresses) {
		if now.Sub(o.last.at) > overwriteWindow {
			o.count = 0
		}
		o.last, o.told = nil, false
		if o.count++; o.count >= overwritesBeforeBackOff {
			const enoughDoublings = 10
			o.until = now.Add(min(firstBackOff<<min(o.count-overwritesBeforeBackOff, enoughDoublings), longestBackOff))
		}
	}
	return o.until, o.told
}

func backedOff(record *view.ServiceRecord) reason.Why {
	// No field manager owns a field that was removed.
	what := "another program keeps removing"
	if record.OtherWriter != "" {
		what = fmt.Sprintf("the field manager %s keeps replacing", document.Quote(record.OtherWriter))
	}
	return reason.Why{
		Reason: StatusContested,
		Detail: what + " the Service's addresses, so the controller has backed off",
		Fix:    stopOtherWriter,
	}
}

// writtenByOther names the program that wrote an address which the controller keeps, and so never backs off from.
func writtenByOther(record *view.ServiceRecord) reason.Why {
	return reason.Why{
		Reason: StatusContested,
		Detail: fmt.Sprintf("the field manager %s put %s in the status",
			document.Quote(record.OtherWriter), ipam.List(record.Status.Addresses)),
		Fix: "if it still runs, " + stopOtherWriter,
	}
}
