package lab

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"
)

// StubToken is the token that a StubServer takes.
const StubToken = "no-rights"

// StubServer plays a node's API server, at a thousandth of the cost. It has /readyz, and what an APIClient asks for.
type StubServer struct {
	unready, frozen, noAnonymous atomic.Bool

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

// Start starts it.
func (s *StubServer) Start() {
	s.node.lab.t.Helper()
	s.server = &httptest.Server{Config: &http.Server{Handler: s, ErrorLog: log.New(io.Discard, "", 0)}}
	s.node.lab.must(s.node.Do(func() (err error) {
		config := net.ListenConfig{KeepAlive: -1}
		s.server.Listener, err = config.Listen(context.Background(), "tcp", fmt.Sprint("[::]:", s.port))
		return err
	}))
	s.server.StartTLS()
}

// Running reports whether it has been started, and not killed since.
func (s *StubServer) Running() bool { return s.server != nil }

// Kill is the server's death. Its kernel closes its connections.
func (s *StubServer) Kill() {
	if s.server != nil {
		s.server.Config.Close()
		s.server = nil
	}
}

// Close is Kill, for the end of the lab.
func (s *StubServer) Close() error { s.Kill(); return nil }

// Freeze holds every request until Thaw.
func (s *StubServer) Freeze() { s.frozen.Store(true) }

// Thaw undoes Freeze.
func (s *StubServer) Thaw() { s.frozen.Store(false) }

// MakeUnready fails /readyz, until undo is called or the story ends.
func (s *StubServer) MakeUnready() (undo func()) {
	s.unready.Store(true)
	return s.node.lab.untilStoryEnds(func() { s.unready.Store(false) })
}

// RefuseAnonymous has /readyz ask for StubToken from now on.
func (s *StubServer) RefuseAnonymous() { s.noAnonymous.Store(true) }

func (s *StubServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for s.frozen.Load() && r.Context().Err() == nil {
		time.Sleep(10 * firstPoll)
	}
	switch {
	case r.URL.Path == "/readyz" && s.noAnonymous.Load() && r.Header.Get("Authorization") != "Bearer "+StubToken:
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/readyz" && s.unready.Load():
		w.WriteHeader(http.StatusInternalServerError)
	case r.URL.Query().Has("watch"):
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	default:
		fmt.Fprintf(w, `{"serverAddressByClientCIDRs":[{"serverAddress":"%s:%d"}]}`, s.node.Name, s.port)
	}
}
