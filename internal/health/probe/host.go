package probe

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	lookInterval = 2 * time.Second
	// A kube-proxy that is only starved of CPU answers within this time.
	livezTimeout = 3 * time.Second
)

// kubeProxyServers are where kube-proxy serves its health by default. k3s uses the second if IPv6 comes first.
var kubeProxyServers = []string{"127.0.0.1:10256", "[::1]:10256"}

// WatchHost looks at this machine for Hosts, until the context ends.
func (p *Prober) WatchHost(ctx context.Context) error {
	var proxy kubeProxy
	defer proxy.hangUp()
	return host.Every(ctx, lookInterval, func() {
		select {
		case p.hosts <- health.Host{
			KubeProxyHealthy: proxy.healthy(ctx), NotForwarding: notForwarding(), Untranslated: p.untranslated(),
		}:
		case <-ctx.Done():
		}
	})
}

// kubeProxy holds a connection to its health server. An http.Client would pass each request through two more
// goroutines, and so wake several threads of an idle speaker.
type kubeProxy struct{ conn net.Conn }

func (k *kubeProxy) healthy(ctx context.Context) bool {
	if k.conn != nil && k.ask(ctx) {
		return true
	}
	return slices.ContainsFunc(kubeProxyServers, func(server string) bool {
		k.hangUp()
		k.conn, _ = (&net.Dialer{Timeout: livezTimeout}).DialContext(ctx, "tcp", server) // nil says that it is down
		return k.conn != nil && k.ask(ctx)
	})
}

// ask reads /livez, since /healthz also fails on a node that is being deleted.
func (k *kubeProxy) ask(ctx context.Context) bool {
	conn := k.conn
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/livez", nil)
	if err != nil || conn.SetDeadline(time.Now().Add(livezTimeout)) != nil || request.Write(conn) != nil {
		return false
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	// Closing the body reads it, which lets the connection be used again.
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (k *kubeProxy) hangUp() {
	if k.conn != nil {
		k.conn.Close()
	}
}

func notForwarding() (families []view.Family) {
	isOff := func(sysctl string) bool {
		value, err := os.ReadFile("/proc/sys/net/" + sysctl)
		return err == nil && bytes.HasPrefix(value, []byte("0"))
	}
	if isOff("ipv4/ip_forward") {
		families = append(families, view.IPv4)
	}
	if isOff("ipv6/conf/all/forwarding") {
		families = append(families, view.IPv6)
	}
	return families
}
