package kube

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	leaderLease = "fairlead-controller"
	// A replica takes over from a leader that has not renewed for this long.
	leaderDuration = 12 * time.Second
	// A leader stops writing this long after it last renewed, which leaves its last writes 3 s to land.
	leaderTenure = 9 * time.Second
	// leaderRenewal is the time between renewals, and leaderPatience how long a failing one is tried.
	leaderRenewal  = 3 * time.Second
	leaderPatience = leaderTenure - leaderRenewal
	// leaderPoll is how often a waiting replica looks, and so how soon it takes a Lease that was released.
	leaderPoll = 500 * time.Millisecond
	// maxSeats is more controllers than anyone runs in one network namespace.
	maxSeats = 16
)

var errDeposed = errors.New("the leader's Lease was not renewed in time")

// Term is one unbroken spell as the leader.
type Term struct{ lock *leaderLock }

// Check fails if another replica may lead by now. Call it right before a write: the election itself notices only a
// moment after a stalled process wakes up.
func (t Term) Check() error {
	if t.lock.sinceRenewal() > leaderTenure {
		return errDeposed
	}
	return nil
}

// Lead calls lead each time that this process becomes the leader, with a context that ends when it no longer is, and
// standBy when it finds that another is. It returns when ctx has ended, lead has returned and the Lease is released.
func (c *Client) Lead(ctx context.Context, standBy func(leader string), lead func(context.Context, Term)) error {
	identity, leave := takeSeat(ctx)
	defer leave()
	for ctx.Err() == nil {
		if err := c.serveTerm(ctx, identity, standBy, lead); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) serveTerm(ctx context.Context, identity string, standBy func(string), lead func(context.Context, Term)) error {
	// The election outlives ctx, so that the Lease is released only after the last write.
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	lock := &leaderLock{troubles: c.troubles, resign: resign, LeaseLock: resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: c.Namespace, Name: leaderLease},
		Client:     c.coordination,
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}}
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaderDuration, RenewDeadline: leaderPatience, RetryPeriod: leaderPoll, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { won <- term },
			OnStoppedLeading: func() {},
			OnNewLeader: func(leader string) {
				if leader != identity && leader != "" {
					standBy(leader)
				}
			},
		},
	})
	if err != nil {
		return err
	}
	over := make(chan struct{})
	go func() {
		defer close(over)
		elector.Run(election)
	}()
	select {
	case term := <-won:
		term, end := context.WithCancel(term)
		stop := context.AfterFunc(ctx, end)
		lead(term, Term{lock})
		stop()
		end()
	case <-ctx.Done():
	}
	resign()
	<-over
	return nil
}

// leaderLock is client-go's Lease lock, made to report its troubles, to remember when it last renewed, and to renew
// less often than a waiting replica looks.
type leaderLock struct {
	resourcelock.LeaseLock
	troubles *troubles
	resign   func()
	renewed  atomic.Pointer[time.Time]
}

func (l *leaderLock) sinceRenewal() time.Duration { return time.Since(*l.renewed.Load()) }

func (l *leaderLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	record, raw, err := l.LeaseLock.Get(ctx)
	return record, raw, l.troubles.note("get", leasesResource, err)
}

func (l *leaderLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, "create", l.LeaseLock.Create, record)
}

func (l *leaderLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.renewed.Load() != nil {
		switch since := l.sinceRenewal(); {
		case since < leaderRenewal && record.HolderIdentity != "":
			return nil
		case since > leaderTenure:
			// Another replica may lead, or have led, so the Lease is ours neither to renew nor to release.
			l.resign()
			return errDeposed
		}
	}
	return l.write(ctx, "update", l.LeaseLock.Update, record)
}

func (l *leaderLock) write(ctx context.Context, verb string, send func(context.Context, resourcelock.LeaderElectionRecord) error,
	record resourcelock.LeaderElectionRecord,
) error {
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	began := time.Now()
	err := l.troubles.note(verb, leasesResource, send(ctx, record))
	if err == nil && record.HolderIdentity != "" {
		l.renewed.Store(&began)
	}
	return err
}

// takeSeat returns an identity that no other running controller has, but that a controller restarted in the same pod
// or on the same host gets again. It then finds the Lease already its own, and need not wait for it to run out. A seat
// is an abstract socket, which the kernel frees when its process dies, and which no other network namespace can see.
func takeSeat(ctx context.Context) (identity string, leave func()) {
	host, _ := os.Hostname()
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, networkErr := os.Readlink("/proc/self/ns/net")
	for seat := 0; seat < maxSeats && bootErr == nil && networkErr == nil; seat++ {
		if socket, err := new(net.ListenConfig).ListenPacket(ctx, "unixgram", fmt.Sprintf("@%s-%d", leaderLease, seat)); err == nil {
			place := sha256.Sum256(append(boot, network...))
			return fmt.Sprintf("%s_%x-%d", host, place[:8], seat), func() { _ = socket.Close() }
		}
	}
	return host + "_" + rand.Text(), func() {}
}
