package controlplane_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestBesideOtherHostsAndPrograms(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.NoCluster(), lab.Nodes(4))
	p := newStubPlane(l, netip.AddrPortFrom(ipv4, serverPort), l.Nodes[:3])
	l.Story(t, "an address that another host has is left to it", p.leaveToStranger)
	l.Story(t, "keepalived is replaced", p.replaceKeepalived)
	l.Story(t, "a second cluster, of one member, minds its own address", func(t *testing.T) {
		holder := p.waitAtRest()
		second := newStubPlane(l, netip.AddrPortFrom(ipv4.Next(), serverPort), l.Nodes[3:])
		second.ask(l.Client, second.api, second.start())
		mustWork := second.hold(t, second.everyone()...)
		second.members[l.Nodes[3]].Stop()
		second.start()
		mustWork()
		second.members[l.Nodes[3]].Stop()
		p.keeps(time.Second, holder)
		p.waitAtRest()
	})
	l.Story(t, "malformed and forged hellos change nothing", p.hearNonsense)
	l.Story(t, "anonymous access is off", p.refuseAnonymous)
	l.Story(t, "with every hello lost there is still one holder", p.loseHellos)
}

func TestBesideFirewalls(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.NoCluster(), lab.Nodes(2))
	l.Nodes[0].UFW("allow 6443/tcp", "enable")
	l.Nodes[1].StartFirewalld().Cmd("--add-port=6443/tcp")
	for i, addr := range []netip.Addr{ipv4, ipv6} {
		p := newStubPlane(l, netip.AddrPortFrom(addr, 8443), l.Nodes)
		l.Story(t, fmt.Sprint("each member in turn loses its server, at ", addr), func(t *testing.T) {
			for range p.nodes {
				holder := p.start()
				p.ask(p.Client, p.api, holder)
				if i == 0 {
					idle := p.watch(t, p.Client, holder.Host)
					p.stubs[holder].Unready.Store(true)
					p.waitReset(idle)
				}
				p.stubs[holder].Close()
				p.ask(p.Client, p.api, p.others(holder)...)
				p.ask(holder.Host, p.api, p.others(holder)...)
				p.waitHolder(p.others(holder)...)
			}
			for _, node := range p.nodes {
				p.members[node].Stop()
				p.stubs[node].Close()
			}
		})
	}
}

func (p *plane) leaveToStranger(t *testing.T) {
	node := p.nodes[0]
	p.Backend.IP("address add %s/24 dev eth0", p.api.Addr())
	p.members[node].Start()
	p.members[node].WaitLog("level=ERROR", "AddressInUse", p.Backend.MAC.String())
	p.waitScrape(node, "the problem", func(s lab.Scrape) bool { return sum(s, "_problem{", "AddressInUse") == 1 })
	if answers := p.LAN.Ask(p.api.Addr()); len(answers) > 1 || (len(answers) == 1 && answers[0].At != p.Backend.MAC) {
		t.Errorf("the answers are %v", answers)
	}
	// The member's own machine still reaches that host.
	p.Wait("a page from the other host", func() error {
		_, err := node.Get(netip.AddrPortFrom(p.api.Addr(), 80), "/")
		return err
	})
	p.Backend.IP("address delete %s/24 dev eth0", p.api.Addr())
	p.waitHolder(node)
	p.members[node].Stop()
	node.Nft("flush ruleset\n%s", conntrackOn)
}

const keepalivedConfig = `vrrp_instance api {
state BACKUP
interface eth0
virtual_router_id 40
priority %d
version 3
advert_int 0.3
virtual_ipaddress {
%s
}
}
`

func (p *plane) replaceKeepalived(t *testing.T) {
	daemons := map[*lab.Node]*lab.Process{}
	for i, node := range p.nodes {
		p.stubs[node].Start()
		path := p.WriteFile(node.Name+"/keepalived.conf", fmt.Sprintf(keepalivedConfig, 150-50*i, p.api.Addr()))
		daemons[node] = node.Process("keepalived", "keepalived", "--dont-fork", "--log-console",
			"--no-syslog", "--vrrp", "--use-file="+path,
			"--pid="+filepath.Dir(path)+"/main.pid", "--vrrp_pid="+filepath.Dir(path)+"/vrrp.pid")
		daemons[node].Start()
	}
	p.waitHolder(p.nodes[0])
	p.Client.IP("neighbour flush all")
	p.ask(p.Client, p.api, p.nodes[0])
	early := p.watch(t, p.Client, p.nodes[2].Host)
	stop := connectWithoutPause(t, p.Client.StubClient(p.api))
	for _, node := range slices.Backward(p.nodes) {
		p.members[node].Start()
		p.members[node].WaitReady()
	}
	p.waitAtRest()
	// In this order keepalived moves the address each time.
	mustWork := p.hold(t, p.Client)
	for i, node := range p.nodes {
		daemons[node].Stop()
		p.keeps(time.Second, p.waitHolder(p.nodes[min(i+1, len(p.nodes)-1)]))
		if i == 0 {
			mustWork()
		}
	}
	stop()
	p.waitReset(early)
}

// connectWithoutPause opens one connection after another, and fails the story if any is not served.
func connectWithoutPause(t *testing.T, client *lab.StubClient) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if _, err := client.AskAfresh(ctx); err != nil && ctx.Err() == nil {
				t.Errorf("%s: connection %d failed: %v", time.Now().Format(time.StampMilli), client.Dials(), err)
			}
		}
	})
	t.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

func (p *plane) hearNonsense(t *testing.T) {
	holder := p.waitAtRest()
	mustWork := p.hold(t, p.everyone()...)
	var sender net.Conn
	err := p.Backend.Do(func() (err error) { sender, err = net.Dial("udp4", "255.255.255.255:7474"); return err })
	if err != nil {
		t.Fatal(err)
	}
	defer sender.Close()
	hello := func(name string, own netip.Addr, server string) string {
		m := p.Backend.MAC
		return fmt.Sprintf(`{"fairlead":"%s","name":%q,"phase":"running","macs":[[%d,%d,%d,%d,%d,%d]],"own":"%s/24",`+
			`"server":%q,"holding":true,"onInterface":true,"failed":%q}`,
			p.api.Addr(), name, m[0], m[1], m[2], m[3], m[4], m[5], own, server, holder.Name)
	}
	for i := range 3000 {
		whole := hello(fmt.Sprint("forged", i), p.Backend.IPv4, "Ready")
		for _, datagram := range []string{whole, whole[:i%len(whole)], hello(holder.Name, holder.IPv4, "Down")} {
			if _, err := sender.Write([]byte(datagram)); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Millisecond)
	}
	// One of them has been taken for a member whose server is down, which shows that they arrive.
	p.members[holder].WaitLog("found a member", "forged")
	p.keeps(lab.Settling, holder)
	mustWork()
	p.waitScrape(holder, "only the true members", func(s lab.Scrape) bool {
		return len(s.Matching("_member_running{")) == len(p.nodes)
	})
}

func (p *plane) refuseAnonymous(t *testing.T) {
	for _, node := range p.nodes {
		p.stubs[node].NoAnonymous.Store(true)
	}
	holder := p.waitAtRest()
	p.waitScrape(holder, "all servers alive", func(s lab.Scrape) bool { return sum(s, `"Alive"`) == len(p.nodes) })
	p.stubs[holder].Close()
	p.ask(p.Client, p.api, p.waitHolder(p.others(holder)...))

	token := "--token-file=" + p.WriteFile("token", lab.StubToken+"\n")
	for _, node := range p.nodes {
		p.members[node].Stop()
		p.start(token)
	}
	p.abandon(t, func(s *lab.StubServer) { s.Unready.Store(true) })
}

func (p *plane) loseHellos(*testing.T) {
	holder := p.waitAtRest()
	p.LAN.Drop("udp dport 7474")
	p.keeps(lab.Settling, holder)
	// Once restarted, the others know of no member, and take the holder for a host that has the address.
	for _, node := range p.others(holder) {
		p.members[node].Stop()
		p.members[node].Start()
		p.members[node].WaitReady()
	}
	p.keeps(lab.Settling, holder)
	holder.PowerOff()
	p.stubs[holder].Close()
	p.ask(p.Client, p.api, p.others(holder)...)
	p.waitHolder(p.others(holder)...)
}
