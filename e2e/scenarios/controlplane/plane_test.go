package controlplane_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// conntrackOn stands for kube-proxy, under which a real node has tracked connections since its boot.
const conntrackOn = "table inet node { chain input { type filter hook input priority 0; ct state new counter; }; }"

// server is a node's API server: a stub, or a real one.
type server interface {
	Start()
	Running() bool
	Kill()
	Freeze()
	Thaw()
	MakeUnready() (undo func())
	RefuseAnonymous()
}

// plane is a control plane: some nodes, each with a server, and a member for one address.
type plane struct {
	*lab.Lab
	// ctx ends the watches that outlast a story.
	ctx     context.Context
	api     netip.AddrPort
	nodes   []*lab.Node
	members map[*lab.Node]*lab.Member
	servers map[*lab.Node]server
	// flags are given to each member that starts. tokenFile has a token with no rights.
	flags     []string
	tokenFile string
	// healthy is what the members find of a server that is well.
	healthy string
	// early are watches that the machines opened before their own members started.
	early watches
	// reflectors is empty where the servers are stubs.
	reflectors map[*lab.Host]*reflector
}

// newPlane starts neither the members nor their servers.
func newPlane(l *lab.Lab, api netip.AddrPort, nodes []*lab.Node, servers map[*lab.Node]server) *plane {
	p := &plane{
		Lab: l, api: api, nodes: nodes, servers: servers, healthy: "Ready",
		members: map[*lab.Node]*lab.Member{}, reflectors: map[*lab.Host]*reflector{},
	}
	for _, node := range nodes {
		p.members[node] = node.AddMember(api.Addr(), fmt.Sprint("--port=", api.Port()))
		node.Nft(conntrackOn)
	}
	return p
}

func stubs(nodes []*lab.Node) map[*lab.Node]server {
	servers := map[*lab.Node]server{}
	for _, node := range nodes {
		servers[node] = node.AddStubServer(serverPort)
	}
	return servers
}

// newStubLab has one more node than members, the outsider.
func newStubLab(t *testing.T, api netip.AddrPort, members int) *plane {
	l := lab.New(t, lab.NoCluster(), lab.Nodes(members+1))
	p := newPlane(l, api, l.Nodes[:members], stubs(l.Nodes[:members]))
	p.tokenFile = l.WriteFile("token", lab.StubToken+"\n")
	return p
}

func (p *plane) outsider() *lab.Node { return p.Nodes[len(p.nodes)] }

// later returns a later address than the plane's, with the usual port.
func (p *plane) later(offset int) netip.AddrPort {
	addr := p.api.Addr()
	for range offset {
		addr = addr.Next()
	}
	return netip.AddrPortFrom(addr, serverPort)
}

// at returns a plane for a later address, on the same nodes and servers, whose members end with the story.
func (p *plane) at(t *testing.T, offset int) *plane {
	other := newPlane(p.Lab, p.later(offset), p.nodes, p.servers)
	other.ctx, other.flags = t.Context(), p.flags
	t.Cleanup(func() {
		for _, member := range other.members {
			member.Kill()
		}
	})
	return other
}

// start starts whatever is not running, and waits until the plane is at rest.
func (p *plane) start() (holder *lab.Node) {
	for _, node := range p.nodes {
		if !p.members[node].Running() {
			p.members[node].Start(p.flags...)
		}
		if !p.servers[node].Running() {
			p.servers[node].Start()
			// Real servers that start together take too long on a busy machine.
			p.waitServer(node, node, p.healthy)
		}
	}
	return p.waitAtRest()
}

// waitAtRest waits until every member sees all members run and all servers serve, and returns the holder.
func (p *plane) waitAtRest() *lab.Node {
	for _, node := range p.nodes {
		p.members[node].WaitReady()
		p.waitScrape(node, "all to be well", func(s lab.Scrape) bool {
			return sum(s, "_server{", `"`+p.healthy+`"`) == len(p.nodes) && sum(s, "_member_running{") == len(p.nodes)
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
	p.WaitUpTo(2*lab.Patience, "the member on "+node.Name+" to find "+what, func() error {
		scrape, err := p.members[node].Scrape()
		if err == nil && !check(scrape) {
			err = fmt.Errorf("it has %v", scrape.Matching("fairlead_control_plane"))
		}
		return err
	})
}

// waitServer waits until one node's member finds another's server in some health.
func (p *plane) waitServer(finder, of *lab.Node, health string) {
	p.waitScrape(finder, "the server of "+of.Name+" "+health, func(s lab.Scrape) bool {
		return sum(s, "_server{", of.Name, `"`+health+`"`) == 1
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

// keeps fails if an answer points anywhere but to the holder during the period, or if none does at its end.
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

// around returns a client on the LAN, and the machine and the pod of each of the nodes.
func (p *plane) around(nodes ...*lab.Node) []*lab.Host {
	hosts := []*lab.Host{p.Client}
	for _, node := range nodes {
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

// ask waits until a new connection from each host is served by one of some nodes.
func (p *plane) ask(hosts []*lab.Host, by ...*lab.Node) { p.askPort(p.api.Port(), hosts, by...) }

func (p *plane) askPort(port uint16, hosts []*lab.Host, by ...*lab.Node) {
	to := netip.AddrPortFrom(p.api.Addr(), port)
	for _, host := range hosts {
		client := host.APIClient(to)
		p.Wait(fmt.Sprintf("%s to be served at %s by one of %v", host, to, by), func() error {
			ctx, cancel := context.WithTimeout(context.Background(), lab.Patience/10)
			defer cancel()
			node, err := client.AskAfresh(ctx)
			if err == nil && !slices.ContainsFunc(by, func(n *lab.Node) bool { return n.Name == node }) {
				err = fmt.Errorf("%s served it", node)
			}
			return err
		})
	}
}

// watches are idle connections. None has a keep-alive, so only a reset ends one.
type watches map[<-chan time.Time]*lab.Host

func (p *plane) watch(ctx context.Context, t *testing.T, hosts ...*lab.Host) watches {
	t.Helper()
	all := watches{}
	for _, host := range hosts {
		for range 3 {
			ended, err := host.APIClient(p.api).Watch(ctx)
			if err != nil {
				t.Fatalf("a watch from %s: %v", host, err)
			}
			all[ended] = host
		}
	}
	return all
}

// waitReset waits until every watch has ended.
func (p *plane) waitReset(all watches) {
	for ended, host := range all {
		p.Wait("a watch from "+host.Name+" to be reset", func() error {
			if len(ended) == 0 {
				return errors.New("it hangs")
			}
			return nil
		})
	}
}

// hold opens connections from each host, and returns a check that all still work.
func (p *plane) hold(t *testing.T, hosts ...*lab.Host) (mustWork func()) {
	t.Helper()
	clients := map[*lab.Host]*lab.APIClient{}
	for _, host := range hosts {
		clients[host] = host.APIClient(p.api)
	}
	idle := p.watch(t.Context(), t, hosts...)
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

// undisturbed runs events through which the address must stay, and no client anywhere may lose a connection.
func (p *plane) undisturbed(t *testing.T, events func(holder *lab.Node, mustWork func())) {
	t.Helper()
	holder := p.waitAtRest()
	p.watchesGoOn(t)
	mustWork, opened := p.hold(t, p.around(p.nodes...)...), p.watchesOpened()
	events(holder, mustWork)
	p.waitAtRest()
	p.keeps(lab.Settling, holder)
	mustWork()
	if p.watchesGoOn(t); p.watchesOpened() != opened {
		t.Errorf("client-go opened %d watches anew", p.watchesOpened()-opened)
	}
}
