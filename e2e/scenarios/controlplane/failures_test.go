package controlplane_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// demotion outlasts the time after which a server that is not ready loses the address, if another is ready.
const demotion = 6 * time.Second

// bootstrap starts the last node alone, and then the others.
func (p *plane) bootstrap(t *testing.T) {
	first := p.nodes[len(p.nodes)-1]
	p.members[first].Start(p.flags...)
	p.waitHolder(first)
	for _, host := range p.around(first) {
		p.Wait("a reply to ping from "+host.Name, func() error { return host.Ping(p.api.Addr()) })
	}
	p.servers[first].Start()
	p.waitServer(first, first, p.healthy)
	p.ask(p.around(first), first)
	p.early = p.watch(p.ctx, t, lab.Hosts(p.others(first)...)...)
	p.start()
	p.keeps(lab.Settling, first)
	p.reflect(t, p.around(p.nodes...)...)
}

func (p *plane) serve(t *testing.T) {
	const rke2Port = 9345
	holder := p.waitAtRest()
	for _, node := range p.nodes {
		p.ask([]*lab.Host{node.Host, node.Pod()}, node)
		other := node.AddStubServer(rke2Port)
		other.Start()
		defer other.Kill()
	}
	p.askPort(rke2Port, p.around(p.nodes...), holder)

	// The outsider has had no connection before.
	p.hold(t, p.outsider().Host)
	peers := holder.Run("ss", "-Htn", "state", "established", "sport", fmt.Sprint("= :", serverPort))
	if !strings.Contains(peers, p.own(p.outsider().Host).String()) {
		t.Errorf("the server does not see the client's own address:\n%s", peers)
	}
	if out := holder.Run("ip", "-brief", "address", "show", "to", p.api.Addr().String()); out != "" {
		t.Errorf("the address is on an interface: %s", out)
	}
	// Debian's nftables.service saves and loads the whole ruleset.
	p.Backend.Nft("%s\nflush ruleset", holder.Run("nft", "list", "ruleset"))
}

func (p *plane) powerOff(t *testing.T) {
	holder := p.waitAtRest()
	survivors := p.others(holder)
	theirs := p.hold(t, p.around(survivors...)[1:]...)
	waitListed := p.listenForClients(t)
	idle := p.watch(t.Context(), t, p.Client)
	for ended, host := range p.early {
		if host != holder.Host {
			idle[ended] = host
		}
	}
	waitListed(p.Client)
	p.stopReflecting(holder.Host, holder.Pod())
	holder.PowerOff()
	p.servers[holder].Kill()
	next := p.waitHolder(survivors...)
	p.ask(p.around(), next)
	p.ask(p.around(survivors...), survivors...)
	p.waitReset(idle)
	theirs()
	p.watchesGoOn(t)
	p.waitFinding(`MemberAway ControlPlane/%s: member "%s"`, holder)

	holder.Boot()
	holder.Nft(conntrackOn)
	if holder.Speaker != nil {
		holder.Speaker.Start()
	}
	p.start()
	p.keeps(lab.Settling, next)
	p.reflect(t, holder.Host, holder.Pod())
}

// leave harms the holder's server. The address and all of that server's clients must go elsewhere.
func (p *plane) leave(t *testing.T, harm func(holder *lab.Node)) (former, next *lab.Node) {
	t.Helper()
	former = p.waitAtRest()
	idle := p.watch(t.Context(), t, p.around(former)...)
	theirs := p.hold(t, p.around(p.others(former)...)[1:]...)
	harm(former)
	next = p.waitHolder(p.others(former)...)
	p.waitReset(idle)
	p.ask(p.around(), next)
	p.ask(p.around(former), p.others(former)...)
	theirs()
	p.watchesGoOn(t)
	return former, next
}

func (p *plane) killServer(t *testing.T) {
	former, next := p.leave(t, func(holder *lab.Node) { p.servers[holder].Kill() })
	p.waitFinding(`APIServerFailed ControlPlane/%s: .*"%s" is down`, former)
	// Its own clients use another member's server, and stay there.
	mustWork := p.hold(t, p.around(p.nodes...)...)
	p.start()
	p.keeps(lab.Settling, next)
	mustWork()
}

func (p *plane) freezeServer(t *testing.T) {
	former, _ := p.leave(t, func(holder *lab.Node) { p.servers[holder].Freeze() })
	p.servers[former].Thaw()
}

func (p *plane) loseQuorum(t *testing.T) {
	p.undisturbed(t, func(holder *lab.Node, _ func()) {
		if p.isReal() {
			p.API.Etcd().Freeze()
			defer p.API.Etcd().Thaw()
		} else {
			for _, node := range p.nodes {
				defer p.servers[node].MakeUnready()()
			}
		}
		p.waitScrape(holder, "no server ready", func(s lab.Scrape) bool { return sum(s, `"Unready"`) == len(p.nodes) })
		p.keeps(demotion, holder)
	})
}

func (p *plane) restartMembers(t *testing.T) {
	p.undisturbed(t, func(holder *lab.Node, mustWork func()) {
		// The others answer in the holder's name, so even a client that has to ask again is served.
		stoodIn := func(period time.Duration) {
			if len(p.nodes) > 1 {
				p.waitHolder(holder)
				p.keeps(period, holder)
				p.Client.IP("neighbour flush all")
				p.ask(p.around(), holder)
			}
			mustWork()
		}
		for _, node := range p.nodes {
			if code := p.members[node].Stop(); code != 0 {
				t.Fatalf("the member exited with %d", code)
			}
			stoodIn(0)
			p.start()
		}
		member := p.members[holder]
		member.Kill()
		stoodIn(2 * lab.Settling)
		p.start()
		member.Freeze()
		stoodIn(2 * lab.Settling)
		member.Thaw()
	})
}

func (p *plane) partition(*testing.T) {
	holder := p.waitAtRest()
	heal := p.LAN.Partition(lab.Hosts(holder), lab.Hosts(p.others(holder)...))
	for _, node := range p.others(holder) {
		p.waitServer(node, holder, "Down")
		p.waitServer(holder, node, "Down")
	}
	p.Wait("a holder on each side", func() error {
		if nodes := p.Answerers(p.api.Addr()); len(nodes) != 2 {
			return fmt.Errorf("the answers point to %v", nodes)
		}
		return nil
	})
	heal()
	holder = p.waitOneHolding()
	p.keeps(lab.Settling, holder)
	p.ask(p.around(), holder)
	p.ask(p.around(p.nodes...), p.nodes...)
}

// waitOneHolding asks the members themselves, since on the wire a second holder's answer may only be late.
func (p *plane) waitOneHolding() (holder *lab.Node) {
	p.waitAtRest()
	p.Wait("one member to say that it holds the address", func() error {
		var holders []*lab.Node
		for _, node := range p.nodes {
			scrape, err := p.members[node].Scrape()
			if err != nil {
				return err
			}
			if sum(scrape, "_holding{") == 1 {
				holders = append(holders, node)
			}
		}
		if len(holders) != 1 {
			return fmt.Errorf("%v do", holders)
		}
		holder = holders[0]
		return nil
	})
	return holder
}

func (p *plane) flush(*testing.T) {
	holder := p.waitAtRest()
	holder.Nft("flush ruleset\n%s", conntrackOn)
	p.ask(p.around(holder), holder)
}

func (p *plane) askHealthURL(t *testing.T) {
	const port = 9999
	other, checks := p.at(t, 5), map[*lab.Node]*lab.StubServer{}
	other.flags = []string{fmt.Sprintf("--health-url=https://127.0.0.1:%d/readyz", port)}
	for _, node := range p.nodes {
		checks[node] = node.AddStubServer(port)
		checks[node].Start()
		defer checks[node].Kill()
	}
	other.start()
	other.reflect(t, p.around(p.nodes...)...)
	former, next := other.leave(t, func(holder *lab.Node) { checks[holder].MakeUnready() })
	// The server's own /readyz is not overruled for those who ask it.
	other.waitServer(next, former, "Unready")
	p.waitServer(next, former, "Ready")
}

func (p *plane) refuseAnonymous(t *testing.T) {
	p.healthy = "Alive"
	for _, node := range p.nodes {
		p.servers[node].RefuseAnonymous()
		if !p.servers[node].Running() {
			p.servers[node].Start()
		}
		p.waitServer(node, node, "Alive")
		p.ask(lab.Hosts(node), node)
	}
	p.leave(t, func(holder *lab.Node) { p.servers[holder].Kill() })
	p.start()

	p.healthy, p.flags = "Ready", []string{"--token-file=" + p.tokenFile}
	for _, node := range p.nodes {
		p.members[node].Stop()
		p.members[node].Start(p.flags...)
		p.members[node].WaitReady()
	}
	p.leave(t, func(holder *lab.Node) { p.servers[holder].MakeUnready() })
}
