package controlplane_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const helloPort = 7474

// hello has the fields of one, whichever they are.
type hello map[string]any

// helloSocket gets the hellos that reach a host, and can broadcast its own.
type helloSocket struct {
	*net.UDPConn
	address, everyone netip.Addr
}

func (p *plane) openHelloSocket(t *testing.T, host *lab.Host) helloSocket {
	t.Helper()
	network, s := "udp6", helloSocket{address: p.api.Addr(), everyone: netip.IPv6LinkLocalAllNodes()}
	if s.address.Is4() {
		network, s.everyone = "udp4", netip.MustParseAddr("255.255.255.255")
	}
	err := host.Do(func() (err error) {
		s.UDPConn, err = net.ListenUDP(network, &net.UDPAddr{Port: helloPort})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

// heard returns the hellos about the plane's address that have come since the last call.
func (s helloSocket) heard() (all []hello) {
	_ = s.SetReadDeadline(time.Now().Add(50 * time.Millisecond)) // fails only on a closed socket, as Read then does
	for buffer := make([]byte, 1500); ; {
		n, err := s.Read(buffer)
		if err != nil {
			return all
		}
		var h hello
		if json.Unmarshal(buffer[:n], &h) == nil && h["fairlead"] == s.address.String() {
			all = append(all, h)
		}
	}
}

// connections returns the host's own ends of its connections to the address.
func (p *plane) connections(host *lab.Host) (ends []string) {
	for line := range strings.Lines(host.Run("ss", "-Htn", "state", "established", "dst", p.api.String())) {
		ends = append(ends, strings.Fields(line)[2])
	}
	return ends
}

// listenForClients returns a function that waits until members have told each other of all of a host's connections.
func (p *plane) listenForClients(t *testing.T) (waitListed func(*lab.Host)) {
	var sockets []helloSocket
	for _, node := range p.nodes {
		sockets = append(sockets, p.openHelloSocket(t, node.Host))
	}
	return func(host *lab.Host) {
		listed := map[any]bool{}
		p.Wait("the hellos to list the connections of "+host.Name, func() error {
			for _, s := range sockets {
				for _, h := range s.heard() {
					clients, _ := h["clients"].([]any)
					for _, client := range clients {
						listed[client] = true
					}
				}
			}
			for _, end := range p.connections(host) {
				if !listed[end] {
					return fmt.Errorf("%s is missing", end)
				}
			}
			return nil
		})
	}
}

func (h hello) with(changes hello) hello {
	changed := maps.Clone(h)
	maps.Copy(changed, changes)
	return changed
}

func (h hello) encode() []byte {
	datagram, _ := json.Marshal(h) // none of its types can fail
	return datagram
}

// forgeries returns a function that makes the outsider's next hellos out of one of the holder's.
func (p *plane) forgeries(holder *lab.Node, genuine hello) func(round int) [][]byte {
	forger, clients := p.outsider(), p.connections(p.Client)
	own := netip.PrefixFrom(p.own(forger.Host), 24)
	return func(round int) [][]byte {
		claims := genuine.with(hello{
			"onInterface": true, "holding": true, "failed": holder.Name, "clients": clients, "response": rand.Uint64(),
		})
		atForger := claims.with(hello{"macs": []lab.MAC{forger.MAC}, "own": own})
		// The second MAC is that of a bond's port, and so may be the frame's source.
		asHolder := claims.with(hello{"macs": []lab.MAC{holder.MAC, forger.MAC}})
		whole := atForger.with(hello{"name": fmt.Sprint("forged", round)}).encode()
		return [][]byte{
			whole, whole[:round%len(whole)], genuine.encode(),
			asHolder.with(hello{"running": false, "server": "Down", "onInterface": false}).encode(),
			atForger.with(hello{"name": holder.Name}).encode(),
		}
	}
}

// flood broadcasts up to a hundred thousand datagrams, until stop is called or the story ends.
func (s helloSocket) flood(t *testing.T, datagrams func(round int) [][]byte) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for round := 0; round < 20_000 && !stopped.Load(); round++ {
			for _, datagram := range datagrams(round) {
				if _, err := s.WriteToUDPAddrPort(datagram, netip.AddrPortFrom(s.everyone, helloPort)); err != nil {
					t.Error(err)
					return
				}
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
	stop = func() { stopped.Store(true); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// hearForgeries has a host that even runs a server send hellos: in new names, and in the holder's.
func (p *plane) hearForgeries(t *testing.T) {
	forger := p.outsider()
	decoy, socket := forger.AddStubServer(serverPort), p.openHelloSocket(t, forger.Host)
	decoy.Start()
	defer decoy.Kill()
	waitHello := func(what string, match func(hello) bool) (found hello) {
		p.Wait(what, func() error {
			for _, found = range socket.heard() {
				if match(found) {
					return nil
				}
			}
			return errors.New("none has come")
		})
		return found
	}
	p.undisturbed(t, func(holder *lab.Node, _ func()) {
		genuine := waitHello("a hello of the holder's", func(h hello) bool { return h["name"] == holder.Name })
		stop := socket.flood(t, p.forgeries(holder, genuine))
		p.keeps(2*lab.Settling, holder)
		for _, node := range p.nodes {
			if log := p.members[node].Log(); strings.Contains(log, p.own(forger.Host).String()) {
				t.Fatalf("the member on %s has taken notice of the forger", node)
			}
		}
		reply := waitHello("a challenge, which shows that the forgeries arrive", func(h hello) bool {
			return h["challenge"] != nil
		})
		if reply["clients"] != nil {
			t.Errorf("the forger is told of clients: %v", reply)
		}
		// A member that starts meanwhile finds the others, and they it.
		p.members[holder].Stop()
		p.start()
		stop()
	})
}

func (p *plane) loseHellos(*testing.T) {
	holder := p.waitAtRest()
	p.LAN.Drop(fmt.Sprint("udp dport ", helloPort))
	p.keeps(lab.Settling, holder)
	// Once restarted, the others know of no member, and take the holder for a host that has the address.
	for _, node := range p.others(holder) {
		p.members[node].Stop()
		p.members[node].Start()
		p.members[node].WaitReady()
	}
	p.keeps(lab.Settling, holder)
	holder.PowerOff()
	p.servers[holder].Kill()
	p.ask(p.around(), p.others(holder)...)
	p.waitHolder(p.others(holder)...)
}
