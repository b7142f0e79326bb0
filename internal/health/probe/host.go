package probe

import (
	"bytes"
	"context"
	"io"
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

// kubeProxyURLs are where kube-proxy serves its health by default. k3s uses the second if IPv6 comes first. /healthz
// would also fail on a node that is being deleted.
var kubeProxyURLs = []string{"http://127.0.0.1:10256/livez", "http://[::1]:10256/livez"}

// WatchHost looks at this machine for Hosts, until the context ends.
func (p *Prober) WatchHost(ctx context.Context) error {
	// A Transport of its own has no proxy from the environment.
	client := &http.Client{Transport: &http.Transport{}, Timeout: livezTimeout}
	defer client.CloseIdleConnections()
	return host.Every(ctx, lookInterval, func() {
		healthy := slices.ContainsFunc(kubeProxyURLs, func(url string) bool { return answersOK(ctx, client, url) })
		select {
		case p.hosts <- health.Host{
			KubeProxyHealthy: healthy, NotForwarding: notForwarding(), Untranslated: p.untranslated(),
		}:
		case <-ctx.Done():
		}
	})
}

func answersOK(ctx context.Context, client *http.Client, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	// Reading the body lets the connection be used again.
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == http.StatusOK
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
