package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"
)

// A lost SYN is sent again after a second, and a fresh try does better than waiting out the back-off.
const tryTimeout = 1500 * time.Millisecond

func (h *Host) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = h.Do(func() (err error) {
		conn, err = (&net.Dialer{Timeout: tryTimeout}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

func (h *Host) reaches(address string) error {
	conn, err := h.dial(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Get makes one HTTP request from the host, on a new connection, and returns the body of a 200 answer.
func (h *Host) Get(server netip.AddrPort, path string) (string, error) {
	client := http.Client{Timeout: 4 * tryTimeout,
		Transport: &http.Transport{DialContext: h.dial, DisableKeepAlives: true}}
	response, err := client.Get("http://" + server.String() + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

// Page is what a backend answered.
type Page struct {
	Address netip.Addr // that it was fetched through
	Text    string
	Backend string // "backend", or "pod-on-" and a node's name
	Client  string // the address that the backend saw
}

// Fetch waits until the host gets a page through each of a Service's addresses, and returns them, IPv4 first.
func (h *Host) Fetch(s *Service) []Page {
	h.lab.t.Helper()
	var pages []Page
	for _, addr := range s.Addresses() {
		page := Page{Address: addr}
		h.lab.Wait(fmt.Sprintf("%s to fetch a page of %s through %s", h.Name, s.Name, addr), func() (err error) {
			if page.Text, err = h.Get(netip.AddrPortFrom(addr, s.Port), "/"); err != nil {
				return err
			}
			_, err = fmt.Sscanf(page.Text, pageFormat, &page.Backend, &page.Client)
			return err
		})
		pages = append(pages, page)
	}
	return pages
}

// Connections are open TCP connections that never fall silent: an idle one would not notice that its address had been
// elsewhere for a while.
type Connections struct {
	lab *Lab
	all []*connection
}

type connection struct {
	net.Conn
	echoes atomic.Int64
	broken atomic.Pointer[error]
}

const (
	connectionsPerAddress = 10
	chatterInterval       = 200 * time.Millisecond
)

// Dial opens ten connections to each of a Service's addresses, which last until Close or the story's end.
func (h *Host) Dial(s *Service) *Connections {
	l := h.lab
	l.t.Helper()
	c := &Connections{lab: l}
	l.untilStoryEnds(c.Close)
	for _, page := range h.Fetch(s) {
		server := netip.AddrPortFrom(page.Address, s.Port+1).String()
		for range connectionsPerAddress {
			conn := &connection{}
			l.Wait("a connection to "+server, func() (err error) {
				conn.Conn, err = h.dial(context.Background(), "tcp", server)
				return err
			})
			c.all = append(c.all, conn)
			go conn.chatter()
		}
	}
	return c
}

func (c *connection) chatter() {
	for message := []byte{'?'}; ; time.Sleep(chatterInterval) {
		_, err := c.Write(message)
		if err == nil {
			_, err = c.Read(message)
		}
		if err != nil {
			c.broken.Store(&err)
			return
		}
		c.echoes.Add(1)
	}
}

// Count is the number of connections that were opened.
func (c *Connections) Count() int { return len(c.all) }

// Broken waits until each connection has either carried a new echo or failed, and returns the failures.
func (c *Connections) Broken() (failures []error) {
	c.lab.t.Helper()
	before := make([]int64, len(c.all))
	for i, conn := range c.all {
		before[i] = conn.echoes.Load()
	}
	for i, conn := range c.all {
		c.lab.Wait("an echo from "+conn.RemoteAddr().String(), func() error {
			if err := conn.broken.Load(); err != nil {
				failures = append(failures, *err)
			} else if conn.echoes.Load() < before[i]+2 { // the first may have been on its way already
				return errors.New("the connection hangs")
			}
			return nil
		})
	}
	return failures
}

// MustEcho fails the story unless every connection still works.
func (c *Connections) MustEcho() {
	c.lab.t.Helper()
	if failures := c.Broken(); len(failures) > 0 {
		c.lab.t.Fatalf("%d of %d connections broke, the first with: %v", len(failures), len(c.all), failures[0])
	}
}

// Close closes the connections.
func (c *Connections) Close() {
	for _, conn := range c.all {
		conn.Close()
	}
}
