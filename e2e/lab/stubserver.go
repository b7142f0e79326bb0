package lab

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"time"
)

// StubToken is the token that a StubServer takes.
const StubToken = "no-rights"

// StubServer plays a node's API server, at a thousandth of the cost. It has /readyz, /watch, which never ends or says
// a word, and /, which names the node and the client.
type StubServer struct {
	// Unready fails /readyz, Frozen holds every request, and NoAnonymous has /readyz ask for StubToken.
	Unready, Frozen, NoAnonymous atomic.Bool

	node   *Node
	port   uint16
	server *httptest.Server
}

// AddStubServer prepares a server on a port of the node, without starting it. It ends with the lab.
func (n *Node) AddStubServer(port uint16) *StubServer {
	s := &StubServer{node: n, port: port}
	n.servers = append(n.servers, s)
	return s
}

// Start starts it in good health.
func (s *StubServer) Start() {
	s.node.lab.t.Helper()
	s.Unready.Store(false)
	s.Frozen.Store(false)
	s.server = &httptest.Server{Config: &http.Server{Handler: s, ErrorLog: log.New(io.Discard, "", 0)}}
	s.node.lab.must(s.node.Do(func() (err error) {
		config := net.ListenConfig{KeepAlive: -1}
		s.server.Listener, err = config.Listen(context.Background(), "tcp", fmt.Sprint("[::]:", s.port))
		return err
	}))
	s.server.StartTLS()
}

// Running reports whether it has been started, and not closed since.
func (s *StubServer) Running() bool { return s.server != nil }

// Close is the server's death. Its kernel closes its connections.
func (s *StubServer) Close() error {
	if s.server == nil {
		return nil
	}
	server := s.server
	s.server = nil
	return server.Config.Close()
}

func (s *StubServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for s.Frozen.Load() && r.Context().Err() == nil {
		time.Sleep(10 * firstPoll)
	}
	switch {
	case r.URL.Path == "/readyz" && s.NoAnonymous.Load() && r.Header.Get("Authorization") != "Bearer "+StubToken:
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/readyz" && s.Unready.Load():
		w.WriteHeader(http.StatusInternalServerError)
	default:
		fmt.Fprintln(w, s.node.Name, netip.MustParseAddrPort(r.RemoteAddr).Addr())
	}
	if r.URL.Path == "/watch" {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
}

// StubAnswer is what a StubServer has said.
type StubAnswer struct {
	Node string
	// Client is the address that it saw.
	Client string
}

// StubClient is an HTTPS client on one host. It has at most one connection at a time.
type StubClient struct {
	client http.Client
	url    string
	dials  atomic.Int64
}

// StubClient returns a client of the StubServer behind an address. Its connection ends with the story.
func (h *Host) StubClient(api netip.AddrPort) *StubClient {
	c := &StubClient{url: "https://" + api.String()}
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
func (c *StubClient) Dials() int { return int(c.dials.Load()) }

// Ask makes one request, on the open connection if there is one.
func (c *StubClient) Ask(ctx context.Context) (StubAnswer, error) { return c.get(ctx, "/", false, nil) }

// AskAfresh makes one request on a connection of its own. Any goroutine may call it.
func (c *StubClient) AskAfresh(ctx context.Context) (StubAnswer, error) {
	return c.get(ctx, "/", true, nil)
}

// Watch opens a watch, and returns a channel that gets the time of its end.
func (c *StubClient) Watch(ctx context.Context) (StubAnswer, <-chan time.Time, error) {
	ended := make(chan time.Time, 1)
	answer, err := c.get(ctx, "/watch", true, ended)
	return answer, ended, err
}

func (c *StubClient) get(ctx context.Context, path string, afresh bool, ended chan<- time.Time) (StubAnswer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+path, nil)
	if err != nil {
		return StubAnswer{}, err
	}
	request.Close = afresh
	response, err := c.client.Do(request) //nolint:bodyclose // finish closes it
	if err != nil {
		return StubAnswer{}, err
	}
	var answer StubAnswer
	_, err = fmt.Fscanln(response.Body, &answer.Node, &answer.Client)
	finish := func() {
		_, _ = io.Copy(io.Discard, response.Body) // any end will do
		response.Body.Close()
	}
	if ended == nil {
		finish()
	} else {
		go func() { finish(); ended <- time.Now() }()
	}
	return answer, err
}
