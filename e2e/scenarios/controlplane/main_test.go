// These scenarios test fairlead control-plane, which holds the API server's own address.
package controlplane_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestMain(m *testing.M) {
	// Without its own health check, a watch of client-go on a dead connection ends only if Fairlead resets it.
	os.Setenv("HTTP2_READ_IDLE_TIMEOUT_SECONDS", "0")
	lab.Main(m, "keepalived", "ufw", "firewalld")
}

const serverPort = 6443

// conntrackOn stands for kube-proxy, under which a real node has tracked connections since its boot.
const conntrackOn = "table inet node { chain input { type filter hook input priority 0; ct state new counter; }; }"

var ipv4, ipv6 = netip.MustParseAddr("10.77.0.40"), netip.MustParseAddr("fd77::40")

// plane is a control plane: some nodes, each with a member for one address.
type plane struct {
	*lab.Lab
	api     netip.AddrPort
	nodes   []*lab.Node
	members map[*lab.Node]*lab.Member
	// stubs is empty where the API servers are real.
	stubs map[*lab.Node]*lab.StubServer
	// early are watches that the machines opened before their own members started.
	early watches
}

func newPlane(l *lab.Lab, api netip.AddrPort, nodes []*lab.Node) *plane {
	p := &plane{Lab: l, api: api, nodes: nodes, members: map[*lab.Node]*lab.Member{}}
	for _, node := range nodes {
		p.members[node] = node.AddMember(api.Addr(), fmt.Sprint("--port=", api.Port()))
	}
	return p
}

// newStubPlane starts neither the members nor their servers.
func newStubPlane(l *lab.Lab, api netip.AddrPort, nodes []*lab.Node) *plane {
	p := newPlane(l, api, nodes)
	p.stubs = map[*lab.Node]*lab.StubServer{}
	for _, node := range nodes {
		p.stubs[node] = node.AddStubServer(serverPort)
		node.Nft(conntrackOn)
	}
	return p
}

// start starts whatever is not running, and waits until the plane is at rest.
func (p *plane) start(flags ...string) (holder *lab.Node) {
	for _, node := range p.nodes {
		if stub := p.stubs[node]; stub != nil && !stub.Running() {
			stub.Start()
		}
		if !p.members[node].Running() {
			p.members[node].Start(flags...)
		}
	}
	return p.waitAtRest()
}

// waitAtRest waits until every member sees all members run and all servers serve, and returns the holder.
func (p *plane) waitAtRest() *lab.Node {
	for _, node := range p.nodes {
		p.members[node].WaitReady()
		p.waitScrape(node, "all to be well", func(s lab.Scrape) bool {
			serving := len(s.Matching("_server{", `"Ready"`)) + len(s.Matching("_server{", `"Alive"`))
			return serving == len(p.nodes) && sum(s, "_member_running{") == len(p.nodes)
		})
	}
	return p.waitHolder(p.nodes...)
}

func sum(s lab.Scrape, parts ...string) (total int) {
	for _, series := range s.Matching(parts...) {
		total += int(s[series])
	}
	return total
}

func (p *plane) waitScrape(node *lab.Node, what string, check func(lab.Scrape) bool) {
	p.Wait("the member on "+node.Name+" to find "+what, func() error {
		scrape, err := p.members[node].Scrape()
		if err == nil && !check(scrape) {
			err = fmt.Errorf("it has %v", scrape.Matching("fairlead_control_plane"))
		}
		return err
	})
}

// waitHolder waits until the answers for the address point to one of these nodes alone.
func (p *plane) waitHolder(wanted ...*lab.Node) (holder *lab.Node) {
	p.Wait(fmt.Sprintf("one of %v alone to hold %s", wanted, p.api.Addr()), func() error {
		nodes := p.Answerers(p.api.Addr())
		if len(nodes) != 1 || !slices.Contains(wanted, nodes[0]) {
			return fmt.Errorf("the answers point to %v", nodes)
		}
		holder = nodes[0]
		return nil
	})
	return holder
}

// keeps fails if an answer points anywhere but to the holder during the period, or if a member exits.
func (p *plane) keeps(period time.Duration, holder *lab.Node) {
	p.Holds(period, holder.Name+" to keep the address", func() error {
		if nodes := p.Answerers(p.api.Addr()); len(nodes) > 0 && !slices.Equal(nodes, []*lab.Node{holder}) {
			return fmt.Errorf("the answers point to %v", nodes)
		}
		return nil
	})
	p.waitHolder(holder)
}

func (p *plane) others(than *lab.Node) []*lab.Node {
	return slices.DeleteFunc(slices.Clone(p.nodes), func(n *lab.Node) bool { return n == than })
}

// ask waits until a new connection from a host is served by one of some nodes.
func (p *plane) ask(from *lab.Host, api netip.AddrPort, by ...*lab.Node) (answer lab.StubAnswer) {
	client := from.StubClient(api)
	p.Wait(fmt.Sprintf("%s to be served at %s by one of %v", from, api, by), func() (err error) {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		answer, err = client.AskAfresh(ctx)
		if err == nil && !slices.ContainsFunc(by, func(n *lab.Node) bool { return n.Name == answer.Node }) {
			err = fmt.Errorf("%s served it", answer.Node)
		}
		return err
	})
	return answer
}

// watches are idle connections. None has a keep-alive, so only a reset ends one.
type watches map[<-chan time.Time]string

func (p *plane) watch(t *testing.T, hosts ...*lab.Host) watches {
	t.Helper()
	all := watches{}
	for _, host := range hosts {
		for range 3 {
			_, ended, err := host.StubClient(p.api).Watch(t.Context())
			if err != nil {
				t.Fatalf("a watch from %s: %v", host, err)
			}
			all[ended] = host.Name
		}
	}
	return all
}

// waitReset waits until every watch has ended.
func (p *plane) waitReset(all watches) {
	for ended, host := range all {
		p.Wait("a watch from "+host+" to be reset", func() error {
			if len(ended) == 0 {
				return fmt.Errorf("it hangs")
			}
			return nil
		})
	}
}

// hold opens a connection from each host, and returns a check that all still work.
func (p *plane) hold(t *testing.T, hosts ...*lab.Host) (mustWork func()) {
	t.Helper()
	clients := map[*lab.Host]*lab.StubClient{}
	for _, host := range hosts {
		clients[host] = host.StubClient(p.api)
	}
	idle := p.watch(t, hosts...)
	mustWork = func() {
		t.Helper()
		for host, client := range clients {
			ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
			_, err := client.Ask(ctx)
			if cancel(); err != nil || client.Dials() != 1 {
				t.Fatalf("the connection from %s broke: %d dials, %v", host, client.Dials(), err)
			}
		}
		for ended, host := range idle {
			if len(ended) > 0 {
				t.Fatalf("a watch from %s was reset", host)
			}
		}
	}
	mustWork()
	return mustWork
}

// everyone returns a client on the LAN, and each member's machine and pod.
func (p *plane) everyone() []*lab.Host {
	hosts := []*lab.Host{p.Client}
	for _, node := range p.nodes {
		hosts = append(hosts, node.Host, node.Pod())
	}
	return hosts
}

// own returns a host's address in the family of the plane's.
func (p *plane) own(h *lab.Host) netip.Addr {
	if p.api.Addr().Is4() {
		return h.IPv4
	}
	return h.IPv6
}
