package lab

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// APIClient is an HTTPS client, on one host, of the nodes' API servers: real ones or stubs.
type APIClient struct {
	client http.Client
	host   *Host
	url    string
	dials  atomic.Int64
}

// APIClient returns a client of the server behind an address. Its connection ends with the story.
func (h *Host) APIClient(api netip.AddrPort) *APIClient {
	c := &APIClient{host: h, url: "https://" + api.String()}
	c.client.Transport = &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			c.dials.Add(1)
			return h.DialQuietly(ctx, network, address)
		},
	}
	h.lab.untilStoryEnds(c.client.CloseIdleConnections)
	return c
}

// Dials counts the connections that the client has tried to open.
func (c *APIClient) Dials() int { return int(c.dials.Load()) }

// Ask makes one request, on the open connection if there is one, and names the node that served it.
func (c *APIClient) Ask(ctx context.Context) (node string, err error) { return c.ask(ctx, false) }

// AskAfresh is Ask on a connection of its own. Any goroutine may call it.
func (c *APIClient) AskAfresh(ctx context.Context) (node string, err error) { return c.ask(ctx, true) }

func (c *APIClient) ask(ctx context.Context, afresh bool) (node string, err error) {
	body, err := c.get(ctx, "/api", afresh)
	if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return "", err
	}
	var versions metav1.APIVersions
	if json.Unmarshal(text, &versions) != nil || len(versions.ServerAddressByClientCIDRs) == 0 {
		return "", fmt.Errorf("the answer names no server: %s", text)
	}
	node, _, err = net.SplitHostPort(versions.ServerAddressByClientCIDRs[0].ServerAddress)
	return node, err
}

// Watch opens a watch that never has news, and returns a channel that gets the time of its end.
func (c *APIClient) Watch(ctx context.Context) (<-chan time.Time, error) {
	body, err := c.get(ctx, "/api/v1/namespaces/none/configmaps?watch=1&resourceVersion=0", true)
	if err != nil {
		return nil, err
	}
	ended := make(chan time.Time, 1)
	go func() {
		defer body.Close()
		_, _ = io.Copy(io.Discard, body) // any end will do
		ended <- time.Now()
	}()
	return ended, nil
}

func (c *APIClient) get(ctx context.Context, path string, afresh bool) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+path, nil)
	if err != nil {
		return nil, err
	}
	request.Close = afresh
	request.Header.Set("Authorization", "Bearer "+adminToken)
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("%s: %s", path, response.Status)
	}
	return response.Body, nil
}

// KeepAsking opens one connection after another, with a pause between them, until stop is called or the story ends.
// stop waits for the last, so one that hangs is a failure too.
func (c *APIClient) KeepAsking(pause time.Duration) (stop func() (served int, failures []error)) {
	var (
		served   int
		failures []error
		stopped  atomic.Bool
		running  sync.WaitGroup
	)
	running.Go(func() {
		for ; !stopped.Load(); time.Sleep(pause) {
			began := time.Now().Format(time.StampMilli)
			ctx, cancel := context.WithTimeout(context.Background(), Patience/3)
			_, err := c.AskAfresh(ctx)
			if cancel(); err != nil {
				failures = append(failures, fmt.Errorf("%s, from %s: %w", began, c.host, err))
			} else {
				served++
			}
		}
	})
	end := c.host.lab.untilStoryEnds(func() { stopped.Store(true); running.Wait() })
	return func() (int, []error) { end(); return served, failures }
}
