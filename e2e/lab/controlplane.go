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

// AddMember prepares a member for an address, without starting it.
func (n *Node) AddMember(address netip.Addr, flags ...string) *Member {
	l := n.lab
	// A node may have a member for each of several addresses.
	offset := uint16(l.nextSerial())
	m := &Member{metricsPort: 20000 + offset}
	m.Role = l.addRole(&Role{Process: n.Process("member"), healthPort: 25000 + offset})
	m.flags = append([]string{
		"--address=" + address.String(), "--node-name=" + n.Name,
		fmt.Sprint("--health-probe-port=", m.healthPort), fmt.Sprint("--metrics-port=", m.metricsPort),
	}, flags...)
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

// AddAPIServer prepares one more kube-apiserver on the lab's etcd, on a node, without starting it.
func (n *Node) AddAPIServer(flags ...string) *Process {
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
	p := n.Process("kube-apiserver", append(command, flags...)...)
	p.Env, p.reportedLines = l.API.process.Env, 0
	return p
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
