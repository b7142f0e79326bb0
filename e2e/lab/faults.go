package lab

import (
	"crypto/tls"
	"path/filepath"
	"slices"
)

// Etcd returns the API server's store, whose data outlasts a restart.
func (a *APIServer) Etcd() *Process {
	processes := a.lab.Control.processes
	return processes[slices.IndexFunc(processes,
		func(p *Process) bool { return p.Command != nil && p.Command[0] == "etcd" })]
}

// Certificate returns the API server's, for a proxy that takes its place on the same host.
func (a *APIServer) Certificate() tls.Certificate {
	a.lab.t.Helper()
	certificate, err := tls.LoadX509KeyPair(a.cert, filepath.Join(a.lab.Dir, "api.key"))
	a.lab.must(err)
	return certificate
}

// Listen passes the interface's frames to handle, on a goroutine of its own, until the story ends. Unlike a Capture it
// keeps none, and any goroutine may send.
func (n *NIC) Listen(handle func(Frame)) (send func(frame []byte) error) {
	n.lan.lab.t.Helper()
	t := n.host.tap(n.Interface, handle)
	n.lan.lab.untilStoryEnds(t.close)
	return t.send
}
