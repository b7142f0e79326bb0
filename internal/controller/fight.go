package controller

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// StatusContested is the reason of a Service whose addresses another program writes.
const StatusContested reason.Reason = "StatusContested"

const (
	// A person may edit a status once or twice. Three times running, each within a minute of our write, is a program.
	roundsOfAFight = 3
	roundWithin    = time.Minute
	// The controller then tries again ever more rarely, since only trying shows that the other writer has gone.
	firstYield   = 10 * time.Second
	longestYield = 5 * time.Minute
)

const stopRival = "leave Services to one load balancer: start k3s with --disable=servicelb, remove a second MetalLB, " +
	"or give each load balancer a loadBalancerClass"

// fight follows how another writer undoes what the controller writes on one Service.
type fight struct {
	mu sync.Mutex
	// addresses were written over a version of the Service, at some time. That is zero once they have been undone.
	addresses []netip.Addr
	over      string
	at        time.Time

	rounds int
	until  time.Time
	// told is true once the condition has been written for this round. A rival may wipe that too.
	told bool
}

// wrote notes a write that has landed. It runs on a writer's goroutine.
func (f *fight) wrote(over *mirror.ServiceRecord, status mirror.ServiceStatus, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if status.Ready.Reason == string(StatusContested) {
		f.told = true
	} else if !slices.Equal(over.Status.Addresses, status.Addresses) {
		f.addresses, f.over, f.at = status.Addresses, over.Version, now
	}
}

// pause looks at a Service as it is now stored, and returns until when its addresses are to be left alone.
func (f *fight) pause(record *mirror.ServiceRecord, now time.Time) (until time.Time, told bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.at.IsZero() && record.Version != f.over && !slices.Equal(record.Status.Addresses, f.addresses) {
		if now.Sub(f.at) > roundWithin {
			f.rounds = 0
		}
		f.at, f.told = time.Time{}, false
		if f.rounds++; f.rounds >= roundsOfAFight {
			const enoughDoublings = 10
			f.until = now.Add(min(firstYield<<min(f.rounds-roundsOfAFight, enoughDoublings), longestYield))
		}
	}
	return f.until, f.told
}

// yields reports whether to leave a Service's addresses to another writer for now, and if so has the condition say that.
func (c *controller) yields(s *service, v verdict, now time.Time) bool {
	until, told := s.fight.pause(s.record, now)
	if !now.Before(until) || s.record.Service == nil || slices.Equal(v.Addresses, s.record.Status.Addresses) {
		return false
	}
	c.yielded[s.record.Key] = until
	delete(c.doubted, s.record.Key)
	if !told {
		contested := verdict{why: fightingRival(s.record)}
		status := s.record.Status
		status.Ready = contested.status().Ready
		c.write(s, status, contested)
	}
	return true
}

func (c *controller) yieldsDue(now time.Time) []view.Key {
	var due []view.Key
	for key, until := range c.yielded {
		if !now.Before(until) {
			due = append(due, key)
			delete(c.yielded, key)
		}
	}
	return due
}

func fightingRival(record *mirror.ServiceRecord) reason.Why {
	// No manager owns a field that was removed.
	what := "another program keeps removing"
	if record.Rival != "" {
		what = fmt.Sprintf("the field manager %s keeps replacing", document.Quote(record.Rival))
	}
	return reason.Why{Reason: StatusContested, Detail: what + " the Service's addresses, so the controller has backed off", Fix: stopRival}
}

func outsidePools(lack reason.Why) bool { return lack.Reason == placement.NotInPool }

// writtenByRival names the writer of an address that the controller keeps, and so never fights over.
func writtenByRival(record *mirror.ServiceRecord) reason.Why {
	return reason.Why{
		Reason: StatusContested,
		Detail: fmt.Sprintf("the field manager %s put %s in the status", document.Quote(record.Rival), ipam.List(record.Status.Addresses)),
		Fix:    "if it still runs, " + stopRival,
	}
}
