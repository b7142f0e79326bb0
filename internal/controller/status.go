package controller

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// doubtFor is how long a condition is left as it is while speakers are about to report. An address that moves is
	// without a report for a moment, which is not worth two writes and a false alarm.
	doubtFor = 3 * time.Second
	// Time in which thousands of other reports are being written does not count, up to this much.
	longestDoubt = 5 * time.Minute
)

// verdict is all that there is to say about a Service.
type verdict struct {
	ipam.Assignment
	ready    bool
	why      reason.Why
	warnings []reason.Why
}

// report brings the status of the Services that were decided on, and of those that share with them, up to date.
func (c *controller) report(decided []view.Key, touched map[netip.Addr]bool, now time.Time) {
	for _, key := range decided {
		for _, addr := range c.allocator.Assignment(key).Addresses {
			touched[addr] = true
		}
	}
	keys := slices.Clone(decided)
	for addr := range touched {
		keys = append(keys, c.allocator.Holders(addr)...)
	}
	places := map[netip.Addr]placed{}
	done := map[view.Key]bool{}
	for _, key := range keys {
		s := c.services[key]
		if done[key] || !s.known {
			continue
		}
		done[key] = true
		if s.record.Foreign {
			c.disown(s)
			continue
		}
		// A Service that is no longer a LoadBalancer gets the zero verdict, which takes all that we wrote off it.
		var v verdict
		if s.record.Service != nil {
			v = c.judge(key, places)
		}
		if !c.yields(s, v, now) && !c.doubts(s, v, now) {
			c.write(s, v.status(), v)
		}
	}
}

// disown takes our condition off a Service that has passed to another class. Its addresses and the name of their pool
// may be its new load balancer's by now.
func (c *controller) disown(s *service) {
	if s.record.Marked {
		c.write(s, mirror.ServiceStatus{Addresses: s.record.Status.Addresses, Pool: s.record.Status.Pool}, verdict{})
	}
}

func (c *controller) judge(key view.Key, places map[netip.Addr]placed) verdict {
	v := verdict{Assignment: c.allocator.Assignment(key)}
	v.warnings = slices.Clone(v.Warnings)
	if v.Refusal != nil {
		v.why = *v.Refusal
		return v
	}
	var announced []string
	var lacks []reason.Why
	for _, addr := range v.Addresses {
		if _, asked := places[addr]; !asked {
			places[addr] = c.place(addr)
		}
		s := c.assess(key, addr, places[addr], v.Assignment)
		if s.proven {
			c.allocator.Announced(key, addr)
		}
		if v.warnings = append(v.warnings, s.warnings...); s.lack != nil {
			lacks = append(lacks, *s.lack)
		} else {
			announced = append(announced, fmt.Sprintf("%s is announced %s", addr, s.how))
		}
	}
	v.Assignment = c.allocator.Assignment(key)
	if record := c.services[key].record; record.Rival != "" && slices.ContainsFunc(lacks, outsidePools) {
		v.warnings = append(v.warnings, writtenByRival(record))
	}
	if v.ready = len(lacks) == 0; v.ready {
		v.why = reason.Why{Reason: Announced, Detail: strings.Join(announced, ", and ")}
		return v
	}
	// A cause that the user can mend says more than a wait, and the second family's is told only if it differs.
	v.why = lacks[max(0, slices.IndexFunc(lacks, func(lack reason.Why) bool { return lack.Reason != Announcing }))]
	for _, lack := range lacks {
		if lack.Reason != v.why.Reason && lack.Reason != Announcing {
			v.warnings = append(v.warnings, lack)
		}
	}
	return v
}

func (v verdict) status() mirror.ServiceStatus {
	provisional := make([]string, len(v.Provisional))
	for i, addr := range v.Provisional {
		provisional[i] = addr.String()
	}
	return mirror.ServiceStatus{
		Addresses: v.Addresses, Provisional: strings.Join(provisional, ","), Pool: v.Pool,
		Ready: mirror.Condition{True: v.ready, Reason: string(v.why.Reason), Message: withWarnings(v.why.Message(), v.warnings)},
	}
}

func withWarnings(message string, warnings []reason.Why) string {
	for _, warning := range warnings {
		if !strings.Contains(message, warning.Message()) {
			message += " | warning: " + warning.Message()
		}
	}
	return message
}

// doubts reports whether to hold back a verdict that only says that speakers have yet to report.
func (c *controller) doubts(s *service, v verdict, now time.Time) bool {
	key, said := s.record.Key, s.intent.Ready.Reason
	stored := slices.Equal(v.Addresses, s.intent.Addresses) && slices.Equal(v.Addresses, s.record.Status.Addresses)
	if v.why.Reason != Announcing || said == "" || !stored || v.status().Equal(s.intent) {
		delete(c.doubted, key)
		return false
	}
	since, doubted := c.doubted[key]
	if !doubted {
		since, c.doubted[key] = now, now
	}
	if !c.doubtIsOver(since, now) {
		return true
	}
	delete(c.doubted, key)
	return false
}

func (c *controller) doubtIsOver(since, now time.Time) bool {
	return now.Sub(since) >= doubtFor && (now.Sub(c.surgedAt) >= doubtFor || now.Sub(since) >= longestDoubt)
}

func (c *controller) doubtsDue(now time.Time) []view.Key {
	var due []view.Key
	for key, since := range c.doubted {
		if c.doubtIsOver(since, now) {
			due = append(due, key)
		}
	}
	return due
}

// write queues the one write that makes a Service's status say a verdict. Its Events follow only if it lands, so that
// none tells of an address that the Service never had.
func (c *controller) write(s *service, status mirror.ServiceStatus, v verdict) {
	record := s.record
	if status.Equal(s.intent) {
		return
	}
	s.intent = status
	if v.ready {
		s.tries = nil
	}
	queue, other := c.assignments, c.conditions
	if slices.Equal(status.Addresses, record.Status.Addresses) {
		queue, other = other, queue
	}
	other.Drop(record.Key)
	queue.Put(record.Key, c.fenced(func(ctx context.Context) error {
		if now := c.mirror.Record(record.Key); now == nil || now.Version != record.Version {
			return nil
		}
		err := publish.ServiceStatus(ctx, c.client, record, status)
		if err == nil && record.Service != nil {
			s.fight.wrote(record, status, time.Now())
			c.tell(record, v)
		}
		return err
	}))
}
