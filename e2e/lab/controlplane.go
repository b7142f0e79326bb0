package lab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Member is fairlead control-plane on one node, with only its pod's capabilities.
type Member struct {
	*Role
	metricsPort uint16
}

// AddMember prepares a member for an address, without starting it. A node's first has the default ports.
func (n *Node) AddMember(address netip.Addr, flags ...string) *Member {
	l := n.lab
	isFirst := !slices.ContainsFunc(n.processes, func(p *Process) bool { return strings.HasPrefix(p.name, "member ") })
	m := &Member{metricsPort: 7474, Role: l.addRole(&Role{Process: n.Process("member"), healthPort: 17474})}
	m.flags = append([]string{"--address=" + address.String(), "--node-name=" + n.Name}, flags...)
	if !isFirst {
		offset := uint16(l.nextSerial())
		m.metricsPort, m.healthPort = 20000+offset, 25000+offset
		m.flags = append(m.flags,
			fmt.Sprint("--health-probe-port=", m.healthPort), fmt.Sprint("--metrics-port=", m.metricsPort))
	}
	return m
}

// Start starts the member, with more flags for this run, and does not wait for it.
func (m *Member) Start(flags ...string) {
	l := m.host.lab
	l.t.Helper()
	m.Command = slices.Concat([]string{
		"setpriv", "--no-new-privs", "--inh-caps=-all", "--bounding-set=-all,+net_raw,+net_admin",
		l.Build.Binary, "control-plane",
	}, m.flags, flags)
	m.Process.Start()
}

// Scrape reads the member's metrics.
func (m *Member) Scrape() (Scrape, error) {
	text, err := m.host.Get(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), m.metricsPort), "/metrics")
	if err != nil {
		return nil, err
	}
	return parseScrape(text)
}

// NodeAPIServer is one more kube-apiserver on the lab's etcd, on a node.
type NodeAPIServer struct{ *Process }

// AddAPIServer prepares the node's server, without starting it.
func (n *Node) AddAPIServer() NodeAPIServer {
	l := n.lab
	l.t.Helper()
	// etcd listens only on its host's loopback interface.
	l.Control.Sysctl("net.ipv4.conf.all.route_localnet", "1")
	l.Control.Nft(`table ip etcd { chain prerouting {
		type nat hook prerouting priority -100
		ip saddr %s tcp dport 2379 dnat to 127.0.0.1
	}; }`, n.IPv4)
	command := slices.DeleteFunc(slices.Clone(l.API.process.Command), func(flag string) bool {
		return strings.HasPrefix(flag, "--etcd-servers") || strings.HasPrefix(flag, "--audit")
	})
	command = append(command, fmt.Sprintf("--etcd-servers=http://%s:2379", l.Control.IPv4))
	p := n.Process("kube-apiserver", append(command, "--external-hostname="+n.Name)...)
	p.Env, p.reportedLines = l.API.process.Env, 0
	return NodeAPIServer{p}
}

// MakeUnready cuts the server off from etcd, until undo is called or the story ends.
func (s NodeAPIServer) MakeUnready() (undo func()) {
	lan := s.host.lab.LAN
	return lan.Drop("iifname " + lan.Ports(s.host) + " tcp dport 2379")
}

// RefuseAnonymous turns anonymous access off, as k3s has it. That takes a new Start, so it ends the server.
func (s NodeAPIServer) RefuseAnonymous() {
	s.Command = append(s.Command, "--anonymous-auth=false")
	s.Kill()
}

// DialQuietly connects from the host with no TCP keep-alive, so that an idle connection learns nothing by itself.
func (h *Host) DialQuietly(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = h.Do(func() (err error) {
		conn, err = (&net.Dialer{Timeout: tryTimeout, KeepAlive: -1}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// KubeThrough returns the administrator's client, on this host, of the API server at an address.
func (h *Host) KubeThrough(api netip.AddrPort) kubernetes.Interface {
	l := h.lab
	l.t.Helper()
	client, err := kubernetes.NewForConfig(&rest.Config{
		Host: "https://" + api.String(), BearerToken: adminToken, Dial: h.DialQuietly, QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAFile: l.API.cert, ServerName: l.Control.IPv4.String()},
	})
	l.must(err)
	return client
}
