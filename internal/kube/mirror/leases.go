package mirror

import (
	"context"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// A Lease that looks expired when first seen may only be from a node whose clock is behind, or from before an
	// outage. It gets the time for one renewal to prove that.
	firstSightGrace = kube.LongestRenewal + 2*time.Second
	// expiryCheck is how late after its time a Lease may be found to have run out.
	expiryCheck = 250 * time.Millisecond
	// shortestLease is the least that a speaker accepts. One that is first seen during a sleep this long outlasts it.
	shortestLease = 2 * time.Second
	// A server that takes longer than this to list Leases may have kept their holders from renewing, too.
	confirmTimeout = 2 * time.Second
)

type leaseView struct {
	node     string
	renewed  time.Time // by the holder's clock
	duration time.Duration
	stopping bool
	// upgrading is true if it stops for an upgrade.
	upgrading bool
}

// leaseClocks times the speakers' Leases on the local clock, by node, so that no two clocks need agree.
type leaseClocks map[string]*leaseClock

type leaseClock struct {
	leaseView
	deadline time.Time
	expired  bool
}

func (clocks leaseClocks) state(node string) view.LeaseState {
	switch clock := clocks[node]; {
	case clock == nil || clock.expired:
		return view.LeaseGone
	case clock.stopping:
		return view.LeaseStopping
	}
	return view.LeaseHeld
}

// observe starts a Lease's clock. One that was already there when we started was not seen being renewed.
func (clocks leaseClocks) observe(lease leaseView, now time.Time, seenRenewed bool) {
	left := lease.duration
	if !seenRenewed {
		left = min(left, max(firstSightGrace, lease.renewed.Add(left).Sub(now)))
	}
	clocks[lease.node] = &leaseClock{leaseView: lease, deadline: now.Add(left)}
}

// restart gives every Lease that has not run out its whole time again, since its holder may have been unable to renew.
func (clocks leaseClocks) restart(now time.Time) {
	for _, clock := range clocks {
		clock.deadline = now.Add(clock.duration)
	}
}

func (clocks leaseClocks) overdue(now time.Time) []*leaseClock {
	var due []*leaseClock
	for _, clock := range clocks {
		if !clock.expired && now.After(clock.deadline) {
			due = append(due, clock)
		}
	}
	return due
}

func viewLease(lease *coordinationv1.Lease) *leaseView {
	node := ptr.Deref(lease.Spec.HolderIdentity, "")
	if node == "" || lease.Spec.RenewTime == nil || !strings.HasPrefix(lease.Name, kube.SpeakerLeasePrefix) {
		return nil
	}
	mark, stopping := lease.Annotations[v1alpha1.StoppingAnnotation]
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return &leaseView{
		node: node, renewed: lease.Spec.RenewTime.Time, duration: duration,
		stopping: stopping, upgrading: mark == v1alpha1.StoppingForUpgrade,
	}
}

type leaseStore = store[*coordinationv1.Lease, leaseView]

func (m *Mirror) watchLeases(from source) {
	m.leases = leaseClocks{}
	var leases *leaseStore
	leases = addStore(m, from, viewLease, func(_ view.Key, old, now *leaseView) {
		if now == nil {
			delete(m.leases, old.node)
			m.touchNodes()
			return
		}
		before := m.leases.state(now.node)
		m.leases.observe(*now, time.Now(), leases.listed)
		if m.leases.state(now.node) != before {
			m.touchNodes()
		}
	})
	m.leaseStore = leases
	leases.resumed = func() { m.leases.restart(time.Now()) }
	m.tasks = append(m.tasks, func(ctx context.Context) {
		for kube.Sleep(ctx, m.untilLeaseEnds()) {
			m.expireLeases(ctx)
		}
	})
}

// untilLeaseEnds is how long no Lease can run out. Polling would be a large part of an idle speaker's wake-ups.
func (m *Mirror) untilLeaseEnds() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	left := shortestLease
	for _, clock := range m.leases {
		if !clock.expired {
			left = min(left, time.Until(clock.deadline))
		}
	}
	return max(left, expiryCheck)
}

// Reachable reports whether the Leases are being watched, and a speaker's own is being renewed.
func (m *Mirror) Reachable() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.leaseStore.listed && !m.leaseStore.stale && !m.renewalFails
}

// expireLeases asks the API server before it lets a Lease run out. Silence on a watch proves nothing: the connection
// may be dead, the server may have lost etcd, or this process may have been stalled.
func (m *Mirror) expireLeases(ctx context.Context) {
	leases := m.leaseStore
	m.mu.Lock()
	due, stale := m.leases.overdue(time.Now()), leases.stale
	m.mu.Unlock()
	if len(due) == 0 || stale {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	stored, err := leases.fetch(ctx)

	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		m.leases.restart(time.Now())
		return
	}
	for _, clock := range due {
		lease := stored[view.Key{Namespace: m.client.Namespace, Name: kube.LeaseName(clock.node)}]
		switch {
		case m.leases[clock.node] != clock || time.Now().Before(clock.deadline):
		case lease != nil && !lease.renewed.Equal(clock.renewed):
			clock.deadline = time.Now().Add(clock.duration)
			clock.renewed = lease.renewed
		default:
			clock.expired = true
			m.touchNodes()
		}
	}
}

// SetRenewalFails records whether a speaker's last renewal of its own Lease failed.
func (m *Mirror) SetRenewalFails(fails bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.renewalFails = fails
}
