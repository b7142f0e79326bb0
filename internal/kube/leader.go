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
	// A leader stops writing this long after it last renewed, which frees its last writes 3 s to land.
	leaderWriteLimit = 9 * time.Second
	// leaderRenewal is the time between renewals, and the longest that one request for the Lease may take.
	leaderRenewal = 3 * time.Second
	// leaderPoll is how often a waiting replica looks, and so how soon it takes a Lease that was released.
	leaderPoll = 500 * time.Millisecond
	// maxSlots is more controllers than anyone runs in one network namespace.
	maxSlots = 16
)

var errTermOver = errors.New("the leader's Lease was not renewed in time")

// Term is one unbroken period as the leader.
type Term struct{ renewed *atomic.Pointer[time.Time] }

// Check fails if another replica may lead by now. Call it right before a write: the election itself notices only a
// moment after a stalled process wakes up.
func (t Term) Check() error {
	if time.Since(*t.renewed.Load()) > leaderWriteLimit {
		return errTermOver
	}
	return nil
}

// Lead calls lead each time that this process becomes the leader, with a context that ends when it no longer is, and
// standBy when it finds that another is. It returns when ctx has ended, lead has returned and the Lease is released.
func (c *Client) Lead(ctx context.Context, standBy func(leader string), lead func(context.Context, Term)) {
	identity, free := reserveIdentity(ctx)
	defer free()
	candidate{c.Builtin.Leases(c.Namespace), c.Errors, identity}.run(ctx, standBy, lead)
}

// leaseClient is what leader election needs of the API. client-go's leader election would link every API group.
type leaseClient interface {
	Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error)
	Create(context.Context, *coordinationv1.Lease, metav1.CreateOptions) (*coordinationv1.Lease, error)
	Update(context.Context, *coordinationv1.Lease, metav1.UpdateOptions) (*coordinationv1.Lease, error)
}

// candidate is one replica of the controller.
type candidate struct {
	leases   leaseClient
	errors   *ErrorLog
	identity string
}

func (c candidate) run(ctx context.Context, standBy func(leader string), lead func(context.Context, Term)) {
	for {
		e := &elector{candidate: c, term: Term{&atomic.Pointer[time.Time]{}}}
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
		// The Lease is released only after the last write.
		if ctx.Err() != nil {
			e.release(context.WithoutCancel(ctx))
			return
		}
	}
}

// elector wins the Lease once, and keeps it. It times another's Lease on the local clock, so no two clocks need agree.
type elector struct {
	candidate
	term Term
	// lease is as last read or written. It has no resourceVersion if there is none.
	lease *coordinationv1.Lease
}

func (e *elector) holder() string { return ptr.Deref(e.lease.Spec.HolderIdentity, "") }

// win reports whether the Lease was won before the context ended.
func (e *elector) win(ctx context.Context, standBy func(leader string)) bool {
	var leader, version string
	var since time.Time
	for wait := time.Duration(0); Sleep(ctx, wait); wait = leaderPoll {
		if e.read(ctx) != nil {
			continue
		}
		// A leader whose Lease was deleted goes on leading for a while, so that one is waited out like any other.
		if holder := e.holder(); e.lease.ResourceVersion != version && e.lease.ResourceVersion != "" {
			if holder == e.identity {
				holder = ""
			}
			if holder != leader && holder != "" {
				standBy(holder)
			}
			leader, version, since = holder, e.lease.ResourceVersion, time.Now()
		}
		if (leader == "" || time.Since(since) > leaderDuration) && e.write(ctx, e.identity) == nil {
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
	lease, err := e.leases.Get(ctx, LeaderLease, metav1.GetOptions{})
	if e.errors.Note("get", LeasesResource, err) != nil && !apierrors.IsNotFound(err) {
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
	spec.HolderIdentity, spec.RenewTime = &holder, &metav1.MicroTime{Time: began}
	spec.LeaseDurationSeconds = new(int32(leaderDuration.Seconds()))
	if holder != e.holder() {
		spec.AcquireTime = spec.RenewTime
	}
	verb := "update"
	if lease.ResourceVersion == "" {
		verb = "create"
		lease, err = e.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = e.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if e.errors.Note(verb, LeasesResource, err) == nil {
		e.lease = lease
		e.term.renewed.Store(&began)
	}
	return err
}

// reserveIdentity returns an identity that no other running controller has, but that a controller restarted in the same
// pod or on the same host gets again. That one then finds the Lease already its own, and need not wait for it to run
// out. The identity is reserved by binding one of a few numbered abstract sockets, which the kernel frees when their
// process dies, and which no other network namespace can see.
func reserveIdentity(ctx context.Context) (identity string, free func()) {
	host, _ := os.Hostname()
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, networkErr := os.Readlink("/proc/self/ns/net")
	for slot := 0; slot < maxSlots && bootErr == nil && networkErr == nil; slot++ {
		name := fmt.Sprintf("@%s-%d", LeaderLease, slot)
		if socket, err := new(net.ListenConfig).ListenPacket(ctx, "unixgram", name); err == nil {
			place := sha256.Sum256(append(boot, network...))
			return fmt.Sprintf("%s_%x-%d", host, place[:8], slot), func() { _ = socket.Close() }
		}
	}
	return host + "_" + rand.Text(), func() {}
}
