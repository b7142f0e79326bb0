package lab

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
)

const (
	httpPort = 80
	echoPort = httpPort + 1
	// pageFormat has the backend's name and the address that the request came from.
	pageFormat = "Hello from %s to %s\n"
)

// serve makes the host a backend until stopServing.
func (h *Host) serve() {
	h.lab.t.Helper()
	var web, tcp *net.TCPListener
	var udp *net.UDPConn
	h.lab.must(h.Do(func() (err error) {
		if web, err = net.ListenTCP("tcp", &net.TCPAddr{Port: httpPort}); err != nil {
			return err
		}
		if tcp, err = net.ListenTCP("tcp", &net.TCPAddr{Port: echoPort}); err != nil {
			return err
		}
		udp, err = net.ListenUDP("udp", &net.UDPAddr{Port: echoPort})
		return err
	}))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, pageFormat, h.Name, netip.MustParseAddrPort(r.RemoteAddr).Addr())
	})}
	h.servers = append(h.servers, server, tcp, udp)
	go func() { _ = server.Serve(web) }() // ends when the lab closes it
	go echoTCP(tcp)
	go echoUDP(udp)
}

func (h *Host) stopServing() {
	for _, server := range h.servers {
		server.Close()
	}
	h.servers = nil
}

func echoTCP(listener *net.TCPListener) {
	var open []*net.TCPConn
	for {
		conn, err := listener.AcceptTCP()
		if err != nil {
			break
		}
		open = append(open, conn)
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, conn) // the client's side judges a broken connection
		}()
	}
	for _, conn := range open {
		_ = conn.SetLinger(0) // so that no socket outlives its pod; it fails if the client has closed it
		conn.Close()
	}
}

func echoUDP(conn *net.UDPConn) {
	buffer := make([]byte, 1<<16)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		_, _ = conn.WriteToUDPAddrPort(buffer[:n], from) // the client's side judges a lost echo
	}
}
