package forwarding

import (
	"context"
	"io"
	"net/http"
	"time"
)

const (
	// kubeProxyHealth is where kube-proxy serves its health by default, in k3s too.
	kubeProxyHealth = "http://127.0.0.1:10256/healthz"
	healthInterval  = time.Second
	// A kube-proxy that is only starved of CPU answers within this time.
	healthTimeout = 3 * time.Second
)

// watchKubeProxy sends whether kube-proxy is healthy, at the start and on each change.
func watchKubeProxy(ctx context.Context, url string, changes chan<- bool) {
	// A Transport of its own has no proxy from the environment.
	client := &http.Client{Transport: &http.Transport{}, Timeout: healthTimeout}
	defer client.CloseIdleConnections()
	ticker := time.NewTicker(healthInterval)
	defer ticker.Stop()
	for first, last := true, false; ctx.Err() == nil; first = false {
		if healthy := isHealthy(ctx, client, url); first || healthy != last {
			last = healthy
			select {
			case changes <- healthy:
			case <-ctx.Done():
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func isHealthy(ctx context.Context, client *http.Client, url string) bool {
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
