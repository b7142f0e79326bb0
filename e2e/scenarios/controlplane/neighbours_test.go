package controlplane_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestBesideFirewalls(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.NoCluster(), lab.Nodes(2))
	l.Nodes[0].UFW("allow 6443/tcp", "enable")
	l.Nodes[1].StartFirewalld().Cmd("--add-port=6443/tcp")
	for i, addr := range []netip.Addr{ipv4, ipv6} {
		p := newPlane(l, netip.AddrPortFrom(addr, haproxyPort), l.Nodes, stubs(l.Nodes))
		l.Story(t, fmt.Sprint("each member in turn loses its server, at ", addr), func(t *testing.T) {
			for range p.nodes {
				holder := p.start()
				p.ask(p.around(), holder)
				if i == 0 {
					idle := p.watch(t.Context(), t, p.Client, holder.Host)
					undo := p.servers[holder].MakeUnready()
					p.waitReset(idle)
					undo()
				}
				p.servers[holder].Kill()
				p.ask([]*lab.Host{p.Client, holder.Host}, p.others(holder)...)
				p.waitHolder(p.others(holder)...)
			}
			for _, node := range p.nodes {
				p.members[node].Stop()
				p.servers[node].Kill()
			}
		})
	}
}

// onInterface returns the address as another program puts it on an interface.
func (p *plane) onInterface() string {
	return netip.PrefixFrom(p.api.Addr(), p.api.Addr().BitLen()).String() + " dev eth0"
}

func (p *plane) leaveToStranger(t *testing.T) {
	other := p.at(t, 1)
	p.Backend.IP("address add %s", other.onInterface())
	for _, node := range p.nodes {
		other.members[node].Start(p.flags...)
	}
	for _, node := range p.nodes {
		other.members[node].WaitLog("level=ERROR", "AddressInUse", p.Backend.MAC.String())
		other.waitScrape(node, "the problem", func(s lab.Scrape) bool { return sum(s, "AddressInUse") == 1 })
	}
	p.Holds(lab.Settling, "no member to answer", func() error {
		nodes := p.Answerers(other.api.Addr())
		if slices.ContainsFunc(nodes, func(n *lab.Node) bool { return n != nil }) {
			return fmt.Errorf("the answers point to %v", nodes)
		}
		return nil
	})
	for _, host := range slices.Concat(p.around(), lab.Hosts(p.nodes...)) {
		p.Wait("a page from the other host at "+host.Name, func() error {
			_, err := host.Get(netip.AddrPortFrom(other.api.Addr(), 80), "/")
			return err
		})
	}
	p.Backend.IP("address delete %s", other.onInterface())
	other.waitHolder(p.nodes...)
	other.ask(p.around(p.nodes...), p.nodes...)
}

func (p *plane) shareLAN(t *testing.T) {
	p.undisturbed(t, func(*lab.Node, func()) {
		nodes := []*lab.Node{p.outsider()}
		second := newPlane(p.Lab, p.later(2), nodes, stubs(nodes))
		second.ask(second.around(nodes...), second.start())
		// The first cluster's machines reach it as any host does.
		second.ask(lab.Hosts(p.nodes...), nodes...)
		mustWork := second.hold(t, second.around(nodes...)...)
		second.members[p.outsider()].Stop()
		second.start()
		mustWork()
		p.waitAtRest()
		second.members[p.outsider()].Stop()
		second.servers[p.outsider()].Kill()
	})
}

// replace starts the members while another program has the address on the first node, and then has that removed. No
// new connection may fail. The machines' own are left out: while one has the address on an interface, they have it as
// their source, and end with it.
func (p *plane) replace(t *testing.T, remove func()) {
	p.waitHolder(p.nodes[0])
	clients := []*lab.Host{p.Client}
	for _, node := range p.nodes {
		clients = append(clients, node.Pod())
	}
	p.ask(clients, p.nodes[0])
	early := p.watch(t.Context(), t, clients...)
	p.reflect(t, clients...)
	var stops []func() (int, []error)
	for _, host := range clients {
		stops = append(stops, host.APIClient(p.api).KeepAsking(20*time.Millisecond))
	}
	for _, node := range slices.Backward(p.nodes) {
		p.members[node].Start(p.flags...)
		p.members[node].WaitReady()
	}
	p.waitAtRest()
	remove()
	p.keeps(lab.Settling, p.waitOneHolding())
	for _, stop := range stops {
		if served, failures := stop(); served == 0 || len(failures) > 0 {
			t.Errorf("%d connections were served, and %d failed:\n%v", served, len(failures), errors.Join(failures...))
		}
	}
	p.waitReset(early)
	p.watchesGoOn(t)
	p.ask(p.around(p.nodes...), p.nodes...)
}

const keepalivedConfig = `vrrp_instance api {
state BACKUP
interface eth0
virtual_router_id 40
priority %d
version 3
advert_int 1
virtual_ipaddress {
%s
}
}
`

func (p *plane) replaceKeepalived(t *testing.T) {
	other, daemons := p.at(t, 3), map[*lab.Node]*lab.Process{}
	for i, node := range p.nodes {
		path := p.WriteFile(node.Name+"/keepalived.conf", fmt.Sprintf(keepalivedConfig, 250-50*i, other.api.Addr()))
		daemons[node] = node.Process("keepalived", "keepalived", "--dont-fork", "--log-console",
			"--no-syslog", "--vrrp", "--use-file="+path,
			"--pid="+filepath.Dir(path)+"/main.pid", "--vrrp_pid="+filepath.Dir(path)+"/vrrp.pid")
		daemons[node].Start()
	}
	other.replace(t, func() {
		// In this order keepalived moves the address each time.
		mustWork := other.hold(t, p.Client)
		for i, node := range p.nodes {
			daemons[node].Stop()
			if i+1 < len(p.nodes) {
				daemons[p.nodes[i+1]].WaitLog("Entering MASTER STATE")
				other.waitHolder(p.nodes[i+1])
			}
			if i == 0 {
				mustWork()
			}
		}
	})
}

// replaceKubeVIP does to the nodes what kube-vip does. Its leader has the address on an interface and announces it.
// Unlike with keepalived, nobody has it from when a leader stops until the next has the Lease.
func (p *plane) replaceKubeVIP(t *testing.T) {
	other := p.at(t, 4)
	lead := func(node *lab.Node) {
		node.Sysctl("net.ipv6.conf.eth0.ndisc_notify", "1")
		node.IP("address add %s preferred_lft 0", other.onInterface())
		if addr := other.api.Addr(); addr.Is4() {
			_, _ = node.Try("arping", "-U", "-c1", "-w1", "-I", "eth0", addr.String()) // it gets no answer
		}
	}
	lead(p.nodes[0])
	other.replace(t, func() {
		for i, node := range p.nodes {
			if i > 0 {
				lead(node)
			}
			other.keeps(time.Second, other.waitHolder(node))
			mustConnect := other.leaveHalfClosed(t, node, 1000+i)
			node.IP("address delete %s", other.onInterface())
			other.keeps(time.Second, other.waitOneHolding())
			mustConnect()
		}
	})
}

// leaveHalfClosed gives a node the untranslated entry of a connection from the client that did not end in good order.
// The function that it returns connects from the same port.
func (p *plane) leaveHalfClosed(t *testing.T, node *lab.Node, port int) (mustConnect func()) {
	from := p.Client.IPv6
	if p.api.Addr().Is4() {
		from = p.Client.IPv4
	}
	node.Run("sh", "-c", fmt.Sprintf("conntrack -I -p tcp -s %s --sport %d -d %s --dport %d -t 60 "+
		"--state CLOSE_WAIT -u SEEN_REPLY,ASSURED", from, port, p.api.Addr(), p.api.Port()))
	return func() {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: port}, Timeout: lab.Patience}
		if err := p.Client.Do(func() error {
			conn, err := dialer.Dial("tcp", p.api.String())
			if err == nil {
				conn.Close()
			}
			return err
		}); err != nil {
			t.Errorf("with the port of an older connection: %v", err)
		}
	}
}
