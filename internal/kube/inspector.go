package kube

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/fairlead-lb/fairlead/internal/version"
)

// Inspector reads a cluster for the command line. Unlike a role it asks once, and hands back what failed.
type Inspector struct {
	client *Client
	// ahead is how far the API server's clock is ahead of ours.
	ahead atomic.Int64
}

// NewInspector prepares a connection, without asking the API server anything.
func NewInspector(cfg *rest.Config) (*Inspector, error) {
	log := slog.New(slog.DiscardHandler)
	in := &Inspector{client: &Client{Manager: "fairlead", Log: log, Errors: NewErrorLog(log, cfg.Host)}}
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
func (in *Inspector) Dynamic() dynamic.Interface { return in.client.Dynamic }

// Builtin reaches the kinds of Kubernetes's own that are read in bulk or written.
func (in *Inspector) Builtin() *Builtin { return in.client.Builtin }

// Now is the time by the API server's clock.
func (in *Inspector) Now() time.Time { return time.Now().Add(time.Duration(in.ahead.Load())) }

// In returns the connection, for an install in a namespace.
func (in *Inspector) In(namespace string) *Client {
	in.client.Namespace = namespace
	return in.client
}
