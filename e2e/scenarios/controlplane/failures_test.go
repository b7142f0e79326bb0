package controlplane_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// demotion outlasts the time after which a server that is not ready loses the address, if another is ready.
const demotion = 8 * time.Second

func TestThreeMembersOnIPv4(t *testing.T) {
	rideOutFailures(t, netip.AddrPortFrom(ipv4, serverPort), 3)
}

// Clients use HAProxy's usual port here.
func TestTwoMembersOnIPv6(t *testing.T) { rideOutFailures(t, netip.AddrPortFrom(ipv6, 8443), 2) }

func TestSlowFiveMembersOnIPv4(t *testing.T) { rideOutFailures(t, netip.AddrPortFrom(ipv4, 8443), 5) }
func TestSlowFiveMembersOnIPv6(t *testing.T) {
	rideOutFailures(t, netip.AddrPortFrom(ipv6, serverPort), 5)
}

func rideOutFailures(t *testing.T, api netip.AddrPort, members int) {
	t.Parallel()
	l := lab.New(t, lab.NoCluster(), lab.Nodes(members))
	p := newStubPlane(l, api, l.Nodes)
	l.Story(t, "the first member holds the address before any server exists", func(*testing.T) {
		p.bootstrap()
		p.early = p.watch(t, lab.Hosts(p.nodes[:members-1]...)...)
		p.start()
		p.keeps(lab.Settling, p.nodes[members-1])
	})
	l.Story(t, "clients everywhere are served, and other ports reach the holder", p.serve)
	l.Story(t, "the holder is powered off", p.powerOff)
	l.Story(t, "its server is killed", p.killServer)
	l.Story(t, "its server is frozen", func(t *testing.T) {
		p.abandon(t, func(s *lab.StubServer) { s.Frozen.Store(true) })
	})
	l.Story(t, "no server is ready", p.loseQuorum)
	l.Story(t, "the members are upgraded in turn, killed and frozen", p.restartMembers)
	l.Story(t, "a partition heals", func(*testing.T) {
		p.partition()
		p.ask(p.Client, p.api, p.waitHolder(p.nodes...))
	})
	l.Story(t, "the rules are flushed", p.flush)
}

// bootstrap starts the last node alone.
func (p *plane) bootstrap() {
	first := p.nodes[len(p.nodes)-1]
	p.members[first].Start()
	p.waitHolder(first)
	for _, host := range []*lab.Host{p.Client, first.Host, first.Pod()} {
		p.Wait("a reply to ping from "+host.Name, func() error { return host.Ping(p.api.Addr()) })
	}
	p.stubs[first].Start()
	for _, host := range []*lab.Host{p.Client, first.Host, first.Pod()} {
		p.ask(host, p.api, first)
	}
}

func (p *plane) serve(t *testing.T) {
	holder := p.waitAtRest()
	if seen := p.ask(p.Client, p.api, holder).Client; seen != p.own(p.Client).String() {
		t.Errorf("the server takes the client for %s", seen)
	}
	other := netip.AddrPortFrom(p.api.Addr(), 9345)
	for _, node := range p.nodes {
		p.ask(node.Host, p.api, node)
		p.ask(node.Pod(), p.api, node)
		node.AddStubServer(other.Port()).Start()
	}
	for _, host := range p.everyone() {
		p.ask(host, other, holder)
	}
	if out := holder.Run("ip", "-brief", "address", "show", "to", p.api.Addr().String()); out != "" {
		t.Errorf("the address is on an interface: %s", out)
	}
	// Debian's nftables.service saves and loads the whole ruleset.
	p.Backend.Nft("%s\nflush ruleset", holder.Run("nft", "list", "ruleset"))
}

func (p *plane) powerOff(t *testing.T) {
	holder := p.waitAtRest()
	survivor := p.others(holder)[0]
	theirs := p.hold(t, survivor.Host, survivor.Pod())
	idle := p.watch(t, p.Client)
	// The holder must have had time to name these clients.
	p.keeps(time.Second, holder)
	holder.PowerOff()
	p.stubs[holder].Close()
	next := p.waitHolder(p.others(holder)...)
	p.ask(p.Client, p.api, next)
	p.waitReset(idle)
	p.waitReset(p.early)
	theirs()
	holder.Boot()
	p.start()
	p.keeps(lab.Settling, next)
}

func (p *plane) killServer(t *testing.T) {
	holder := p.waitAtRest()
	p.stubs[holder].Close()
	next := p.waitHolder(p.others(holder)...)
	p.ask(p.Client, p.api, next)
	// Its own clients use another member's server, and stay there.
	p.ask(holder.Host, p.api, p.others(holder)...)
	p.ask(holder.Pod(), p.api, p.others(holder)...)
	mustWork := p.hold(t, p.everyone()...)
	p.start()
	p.keeps(lab.Settling, next)
	mustWork()
}

// abandon harms the holder's server in a way that leaves its connections open.
func (p *plane) abandon(t *testing.T, harm func(*lab.StubServer)) {
	holder := p.waitAtRest()
	idle := p.watch(t, p.Client, holder.Host, holder.Pod())
	harm(p.stubs[holder])
	p.waitHolder(p.others(holder)...)
	p.waitReset(idle)
	for _, host := range []*lab.Host{p.Client, holder.Host, holder.Pod()} {
		p.ask(host, p.api, p.others(holder)...)
	}
	p.stubs[holder].Frozen.Store(false)
	p.stubs[holder].Unready.Store(false)
}

func (p *plane) loseQuorum(t *testing.T) {
	holder := p.waitAtRest()
	mustWork := p.hold(t, p.everyone()...)
	// The holder's server is the first to fail, and the last to recover.
	for _, unready := range []bool{true, false} {
		if unready {
			p.stubs[holder].Unready.Store(true)
			p.keeps(time.Second/2, holder)
		}
		for _, node := range p.others(holder) {
			p.stubs[node].Unready.Store(unready)
		}
		if unready {
			p.keeps(demotion, holder)
		}
	}
	p.keeps(time.Second/2, holder)
	p.stubs[holder].Unready.Store(false)
	p.keeps(lab.Settling, holder)
	mustWork()
}

func (p *plane) restartMembers(t *testing.T) {
	holder := p.waitAtRest()
	mustWork := p.hold(t, p.everyone()...)
	for _, node := range p.nodes {
		if code := p.members[node].Stop(); code != 0 {
			t.Fatalf("the member exited with %d", code)
		}
		p.waitHolder(holder)
		mustWork()
		p.start()
	}
	member := p.members[holder]
	for _, fault := range []struct{ begin, end func() }{{member.Kill, func() {}}, {member.Freeze, member.Thaw}} {
		fault.begin()
		p.waitHolder(holder)
		p.keeps(2*lab.Settling, holder)
		p.Client.IP("neighbour flush all")
		p.ask(p.Client, p.api, holder)
		mustWork()
		fault.end()
		p.start()
	}
	p.keeps(lab.Settling, holder)
	mustWork()
}

func (p *plane) partition() {
	holder := p.waitAtRest()
	heal := p.LAN.Partition(lab.Hosts(holder), lab.Hosts(p.others(holder)...))
	for _, node := range p.others(holder) {
		p.waitScrape(node, "the holder down", func(s lab.Scrape) bool { return sum(s, holder.Name, `"Down"`) > 0 })
	}
	p.waitScrape(holder, "the others down", func(s lab.Scrape) bool { return sum(s, `"Down"`) == len(p.nodes)-1 })
	heal()
	p.keeps(lab.Settling, p.waitAtRest())
}

func (p *plane) flush(*testing.T) {
	holder := p.waitAtRest()
	holder.Nft("flush ruleset")
	p.ask(p.Client, p.api, holder)
}
