package monitor

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"slices"
	"sync"
	"time"
)

const (
	listenRetry = time.Second
	// Anyone on the LAN can reach a speaker's ports, and must not be able to use up its descriptors or memory.
	maxConnections = 256
	maxHeaderBytes = 32 << 10
	readTimeout    = 5 * time.Second
	// writeTimeout frees what a slow reader holds. It is longer than the 30 s of a default CPU profile.
	writeTimeout = 40 * time.Second
	// idleTimeout lets a scraper keep its connection at the usual intervals.
	idleTimeout = 90 * time.Second
)

// Options say what to serve. A port of 0, or an empty address, turns that server off.
type Options struct {
	HealthPort, MetricsPort uint16
	ProfileAddress          string
	// Security is nil for metrics over plain HTTP.
	Security *Security
}

// Serve runs the servers until the context ends.
func (m *Monitor) Serve(ctx context.Context, log *slog.Logger, options Options) {
	var servers sync.WaitGroup
	defer servers.Wait()
	start := func(e endpoint) { servers.Go(func() { e.serve(ctx, log) }) }
	if options.HealthPort != 0 {
		start(endpoint{"health probes", "--health-probe-port", fmt.Sprintf(":%d", options.HealthPort), m.probes(), nil})
	}
	if options.MetricsPort != 0 {
		mux := http.NewServeMux()
		e := endpoint{"metrics", "--port", fmt.Sprintf(":%d", options.MetricsPort), mux, nil}
		scrape := m.scrape
		if s := options.Security; s != nil {
			scrape, e.tls = newGuard(s.Review).protect(scrape), s.config(log)
		}
		mux.HandleFunc("GET /metrics", scrape)
		start(e)
	}
	if options.ProfileAddress != "" {
		start(endpoint{"profiles", "--pprof-bind-address", options.ProfileAddress, profiles(), nil})
	}
}

func profiles() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}

type endpoint struct {
	what, flag, address string
	handler             http.Handler
	tls                 *tls.Config
}

// serve keeps trying: the port may belong to a pod that is on its way out, or to the other role.
func (e endpoint) serve(ctx context.Context, log *slog.Logger) {
	for warned := false; ; {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", e.address)
		if err == nil {
			if warned {
				log.Info("serving "+e.what+" now", "address", e.address)
			}
			warned, err = false, e.accept(ctx, log, listener)
		}
		if !warned && ctx.Err() == nil {
			warned = true
			log.Warn("cannot serve "+e.what+"; still trying, and "+e.flag+" would choose another port", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(listenRetry):
		}
	}
}

func (e endpoint) accept(ctx context.Context, log *slog.Logger, listener net.Listener) error {
	server := &http.Server{
		Handler: e.handler, MaxHeaderBytes: maxHeaderBytes, ConnState: new(connections).track,
		ReadHeaderTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		// Port scans cause handshake errors, which would fill the log.
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	if e.tls != nil {
		listener = tls.NewListener(listener, e.tls)
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.Serve(listener)
}

// connections closes the oldest connection when there are too many. Refusing the newest would let whoever holds
// connections open keep the kubelet's probe out, and so have the role restarted.
type connections struct {
	mu   sync.Mutex
	open []net.Conn
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	// Closing the TLS layer sends an alert, which can block for seconds.
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateNew:
		if c.open = append(c.open, conn); len(c.open) > maxConnections {
			_ = c.open[0].Close()
			c.open = slices.Delete(c.open, 0, 1)
		}
	case http.StateClosed:
		c.open = slices.DeleteFunc(c.open, func(other net.Conn) bool { return other == conn })
	}
}
