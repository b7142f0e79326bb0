package kube

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/internal/version"
)

// clockGrain allows for two times that are each cut to whole seconds, and for a renewal that is on its way.
const clockGrain = 2 * time.Second

// LeaderLease is the name of the Lease that the leading controller holds.
const LeaderLease = leaderLease

// reader lists one of a mirror's resources.
type reader struct {
	resource string
	read     func(context.Context) (string, error)
}

// Inspector reads a cluster for the command line. Unlike a role it asks once, and hands back what failed.
type Inspector struct {
	client *Client
	// ahead is how far the API server's clock is ahead of ours.
	ahead atomic.Int64
}

// NewInspector prepares a connection, without asking the API server anything.
func NewInspector(cfg *rest.Config) (*Inspector, error) {
	log := slog.New(slog.DiscardHandler)
	in := &Inspector{client: &Client{manager: "fairlead", log: log, troubles: newTroubles(log, cfg.Host)}}
	cfg = rest.CopyConfig(cfg)
	cfg.UserAgent, cfg.QPS, cfg.WarningHandler = "fairlead/"+version.String(), -1, rest.NoWarnings{}
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return clockReader{next, &in.ahead} })
	if err := in.client.open(cfg); err != nil {
		return nil, fmt.Errorf("setting up the connection to %s: %w", cfg.Host, err)
	}
	return in, nil
}

type clockReader struct {
	next  http.RoundTripper
	ahead *atomic.Int64
}

func (c clockReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		c.ahead.Store(int64(time.Until(date)))
	}
	return response, nil
}

// Dynamic reaches whatever the roles have no use for.
func (in *Inspector) Dynamic() dynamic.Interface { return in.client.dynamic }

// Builtin reaches the kinds of Kubernetes's own that are read in bulk or written.
func (in *Inspector) Builtin() *Builtin { return in.client.builtin }

// now is the time by the API server's clock.
func (in *Inspector) now() time.Time { return time.Now().Add(time.Duration(in.ahead.Load())) }

// Reading is one look at all that the controller decides from.
type Reading struct {
	// Mirror has yet to be drained. It must not be run.
	Mirror *Mirror
	// Unread has the error of each resource that could not be listed, and so is empty in the mirror.
	Unread map[string]error
	// Leader is the controller whose Lease is in date, or empty.
	Leader string
}

// Read lists everything once, as the controller of an install would. One goroutine at a time may call it.
func (in *Inspector) Read(ctx context.Context, namespace, lbClass string) Reading {
	client := in.client
	client.Namespace = namespace
	r := Reading{Mirror: NewControllerMirror(client, lbClass), Unread: map[string]error{}}
	var mu sync.Mutex
	var reads sync.WaitGroup
	var leases []coordinationv1.Lease
	var listed time.Time
	allLeases := reader{leasesResource, func(ctx context.Context) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		began := time.Now()
		list, err := client.builtin.leases(namespace).List(ctx, metav1.ListOptions{})
		if err == nil {
			leases, listed = list.Items, in.now().Add(-time.Since(began))
		}
		return "", err
	}}
	for _, each := range append(r.Mirror.readers, allLeases) {
		reads.Go(func() {
			if _, err := each.read(ctx); err != nil {
				mu.Lock()
				defer mu.Unlock()
				r.Unread[each.resource] = err
			}
		})
	}
	reads.Wait()
	for i := range leases {
		lease := &leases[i]
		holder, lapsed := ptr.Deref(lease.Spec.HolderIdentity, ""), lapsedAt(lease, listed)
		if lease.Name == leaderLease && !lapsed {
			r.Leader = holder
		} else if clock := r.Mirror.leases[holder]; clock != nil && lease.Name == leaseName(holder) {
			clock.expired = lapsed
		}
	}
	return r
}

// lapsedAt reports whether a Lease has run out. A role watches it for that long to know. One look has to go by when the
// API server saw it written, since the holder's own clock may be wrong.
func lapsedAt(lease *coordinationv1.Lease, now time.Time) bool {
	var written time.Time
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.Time.After(written) {
			written = entry.Time.Time
		}
	}
	if written.IsZero() && lease.Spec.RenewTime != nil {
		written = lease.Spec.RenewTime.Time
	}
	return now.Sub(written) > time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second+clockGrain
}
