package kube

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	// LeaderLease is the name of the Lease that the leading controller holds.
	LeaderLease = "fairlead-controller"
	// A replica takes over from a leader that has not renewed for this long.
	leaderDuration = 12 * time.Second
	// A leader stops writing this long after it last renewed, which leaves its last writes 3 s to land.
	leaderTenure = 9 * time.Second
	// leaderRenewal is the time between renewals, and the longest that one request for the Lease may take.
	leaderRenewal = 3 * time.Second
	// leaderPoll is how often a waiting replica looks, and so how soon it takes a Lease that was released.
	leaderPoll = 500 * time.Millisecond
	// maxSeats is more controllers than anyone runs in one network namespace.
	maxSeats = 16
)

var errDeposed = errors.New("the leader's Lease was not renewed in time")

// Term is one unbroken spell as the leader.
type Term struct{ renewed *atomic.Pointer[time.Time] }

// Check fails if another replica may lead by now. Call it right before a write: the election itself notices only a
// moment after a stalled process wakes up.
func (t Term) Check() error {
	if time.Since(*t.renewed.Load()) > leaderTenure {
		return errDeposed
	}
	return nil
}

// Lead calls lead each time that this process becomes the leader, with a context that ends when it no longer is, and
// standBy when it finds that another is. It returns when ctx has ended, lead has returned and the Lease is released.
func (c *Client) Lead(ctx context.Context, standBy func(leader string), lead func(context.Context, Term)) {
	identity, leave := takeSeat(ctx)
	defer leave()
	for {
		e := &elector{client: c, identity: identity, term: Term{&atomic.Pointer[time.Time]{}}}
		if !e.win(ctx, standBy) {
			return
		}
		leading, end := context.WithCancel(ctx)
		var renewals sync.WaitGroup
		renewals.Go(func() {
			defer end()
			e.keep(leading)
		})
		lead(leading, e.term)
		end()
		renewals.Wait()
		// Only now, after the last write.
		if ctx.Err() != nil {
			e.release(context.WithoutCancel(ctx))
			return
		}
	}
}

// elector wins the Lease once, and keeps it. It times another's Lease on the local clock, so no two clocks need agree.
type elector struct {
	client   *Client
	identity string
	term     Term
	// lease is as last read or written. It has no resourceVersion if there is none.
	lease *coordinationv1.Lease
}

func (e *elector) holder() string { return ptr.Deref(e.lease.Spec.HolderIdentity, "") }

// win reports whether the Lease was won before the context ended.
func (e *elector) win(ctx context.Context, standBy func(leader string)) bool {
	var rival, version string
	var since time.Time
	for wait := time.Duration(0); Sleep(ctx, wait); wait = leaderPoll {
		if e.read(ctx) != nil {
			continue
		}
		// A rival whose Lease was deleted goes on leading for a while, so that one is waited out like any other.
		if holder := e.holder(); e.lease.ResourceVersion != version && e.lease.ResourceVersion != "" {
			if holder == e.identity {
				holder = ""
			}
			if holder != rival && holder != "" {
				standBy(holder)
			}
			rival, version, since = holder, e.lease.ResourceVersion, time.Now()
		}
		if (rival == "" || time.Since(since) > leaderDuration) && e.write(ctx, e.identity) == nil {
			return true
		}
	}
	return false
}

// keep renews the Lease until the context ends, or until another replica may lead.
func (e *elector) keep(ctx context.Context) {
	for wait := leaderRenewal; Sleep(ctx, wait) && e.term.Check() == nil; {
		wait = leaderRenewal
		if e.write(ctx, e.identity) == nil {
			continue
		}
		if wait = leaderPoll; e.read(ctx) == nil && e.lease.ResourceVersion != "" && e.holder() != e.identity {
			return
		}
	}
}

// release spares the next leader the wait. If it fails, the Lease runs out.
func (e *elector) release(ctx context.Context) {
	if e.term.Check() == nil && e.read(ctx) == nil && e.holder() == e.identity {
		_ = e.write(ctx, "")
	}
}

func (e *elector) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaderRenewal)
	defer cancel()
	lease, err := e.client.Builtin.Leases(e.client.Namespace).Get(ctx, LeaderLease, metav1.GetOptions{})
	if e.client.Errors.Note("get", LeasesResource, err) != nil && !apierrors.IsNotFound(err) {
		return err
	}
	lease.Name, e.lease = LeaderLease, lease
	return nil
}

// write succeeds only if nobody else has written the Lease since it was read.
func (e *elector) write(ctx context.Context, holder string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, leaderRenewal)
	defer cancel()
	began, lease := time.Now(), e.lease.DeepCopy()
	spec := &lease.Spec
	spec.HolderIdentity, spec.RenewTime, spec.LeaseDurationSeconds = &holder, &metav1.MicroTime{Time: began}, new(int32(leaderDuration.Seconds()))
	if holder != e.holder() {
		spec.AcquireTime = spec.RenewTime
	}
	leases, verb := e.client.Builtin.Leases(e.client.Namespace), "update"
	if lease.ResourceVersion == "" {
		verb = "create"
		lease, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = leases.update(ctx, LeaderLease, lease)
	}
	if e.client.Errors.Note(verb, LeasesResource, err) == nil {
		e.lease = lease
		e.term.renewed.Store(&began)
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
		if socket, err := new(net.ListenConfig).ListenPacket(ctx, "unixgram", fmt.Sprintf("@%s-%d", LeaderLease, seat)); err == nil {
			place := sha256.Sum256(append(boot, network...))
			return fmt.Sprintf("%s_%x-%d", host, place[:8], seat), func() { _ = socket.Close() }
		}
	}
	return host + "_" + rand.Text(), func() {}
}
