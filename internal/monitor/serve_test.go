package monitor

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
)

// pipeListener accepts connections that have no buffer, so a client that does not read blocks the server at once.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

// request asks for the metrics, and returns when the server can do no more until the answer is read.
func (l pipeListener) request() net.Conn {
	client, server := net.Pipe()
	l <- server
	fmt.Fprint(client, "GET /metrics HTTP/1.1\r\nHost: speaker\r\n\r\n")
	synctest.Wait()
	return client
}

func serveOnPipes(t *testing.T, m *Monitor) pipeListener {
	listener := make(pipeListener)
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	e := endpoint{handler: http.HandlerFunc(m.scrape)}
	go func() { _ = e.accept(ctx, slog.New(slog.DiscardHandler), listener) }()
	return listener
}

func readAnswer(conn net.Conn) (status int, body string, err error) {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func TestSlowReaderIsCutOffAndKeepsNoScraperOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New()
		m.Always(func(page *metrics.Page) { page.Add(metrics.Owned, 7) })
		listener := serveOnPipes(t, m)
		slow := listener.request()
		status, body, err := readAnswer(listener.request())
		if status != http.StatusOK || err != nil || !strings.HasSuffix(body, metrics.Owned.Name+" 7\n") {
			t.Errorf("the scraper gets %d, %d bytes and %v", status, len(body), err)
		}
		time.Sleep(writeTimeout + time.Second)
		if _, _, err := readAnswer(slow); err == nil {
			t.Error("the slow reader is still being served")
		}
	})
}
