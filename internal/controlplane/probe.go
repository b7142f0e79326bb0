package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

const (
	probeInterval = time.Second
	// answerTimeout is longer than the 2 s that an API server gives etcd. A server that takes longer is not ready.
	answerTimeout = 3 * time.Second
	// dialTimeout allows for a lost SYN, and ends first, so that a dead machine is told from a frozen server.
	dialTimeout = 2500 * time.Millisecond
	// A server that starts refuses every request until it has read its RBAC rules. It gets this long to do so.
	startTime = 5 * time.Second
	// longestAnswer is more than the list of failed checks that /readyz gives.
	longestAnswer = 64 << 10
)

// probe asks one API server whether it is ready: every second, and at once when its connection closes, so that the
// end of a server is known within milliseconds.
type probe struct {
	url string
	// tokenFile is empty for an anonymous probe.
	tokenFile string
	client    *http.Client
	// again asks for the next probe at once.
	again  wake.Signal
	cancel context.CancelFunc
}

func newProbe(url, tokenFile string) *probe {
	p := &probe{url: url, tokenFile: tokenFile, again: wake.New()}
	p.client = &http.Client{
		Timeout:       answerTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			// A member has no credentials, and so no CA. It learns only whether a server answers; clients verify it.
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, TLSHandshakeTimeout: answerTimeout * 2,
			MaxResponseHeaderBytes: longestAnswer,
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
				if err != nil {
					return nil, err
				}
				return watchedConn{conn, p.again}, nil
			},
		},
	}
	return p
}

// watchedConn signals its end. The transport closes an idle connection as soon as the server does.
type watchedConn struct {
	net.Conn
	closed wake.Signal
}

func (c watchedConn) Close() error {
	defer c.closed.Send()
	return c.Conn.Close()
}

// run passes on each finding until the context ends.
func (p *probe) run(ctx context.Context, found func(report.Health)) {
	defer p.client.CloseIdleConnections()
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	// A server that closes every connection is not asked without pause.
	pace := rate.NewLimiter(rate.Every(probeInterval/2), 4)
	var lastDown time.Time
	for last := report.Unknown; pace.Wait(ctx) == nil; {
		health := p.ask(ctx)
		if health == report.Down && last != report.Down {
			// One broken connection must not move the address.
			health = p.ask(ctx)
		}
		if health == report.Down {
			lastDown = time.Now()
		} else if health == report.Alive && time.Since(lastDown) < startTime {
			health = report.Unready
		}
		last = health
		found(health)
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-p.again:
		}
	}
}

func (p *probe) ask(ctx context.Context) report.Health {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url, nil)
	if err != nil {
		return report.Down
	}
	// The kubelet replaces a pod's token from time to time. Without the file the probe is anonymous.
	if token, err := os.ReadFile(p.tokenFile); err == nil {
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	response, err := p.client.Do(request)
	if err != nil {
		if op, ok := errors.AsType[*net.OpError](err); os.IsTimeout(err) && (!ok || op.Op != "dial") {
			return report.Unready
		}
		return report.Down
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, longestAnswer) // so that the connection is used again
	switch code := response.StatusCode; {
	case code >= 200 && code < 300:
		return report.Ready
	case code == http.StatusUnauthorized, code == http.StatusForbidden, code == http.StatusTooManyRequests:
		return report.Alive
	}
	return report.Unready
}

// stop ends a probe that has been started. A nil probe has not.
func (p *probe) stop() {
	if p != nil {
		p.cancel()
	}
}
