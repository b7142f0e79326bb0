package kernel_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const (
	// streamTime is how long a UDP flow must last for conntrack to keep it for more than 30 s.
	streamTime = 2 * time.Second
	// faultTime is as long as spanning tree takes, and far longer than a dead node's connections are given.
	faultTime = 8 * time.Second
	anyFrame  = "meta length > 0"
)

// handedOver returns connections that began on the second node, and that the first now hands over.
func (c *ipvsLab) handedOver(t *testing.T, s *lab.Service) flows {
	c.waitHandOver()
	c.moveTo(s, c.second.node)
	old := c.open(t, "tcp", s)
	c.moveTo(s, c.first.node)
	old.mustEcho(t)
	return old
}

// IPVS takes the packets of flows that it knows even as they leave a node, as hand-over's answers do.
func (c *ipvsLab) plannedMoves(t *testing.T) {
	c.waitHandOver()
	byNode := map[*lab.Node]flows{}
	for _, node := range []*lab.Node{c.first.node, c.second.node, c.first.node, c.outside, c.second.node} {
		t.Log("to", node)
		c.moveTo(c.mixed, node)
		byNode[node] = slices.Concat(byNode[node], c.open(t, "tcp", c.mixed), c.open(t, "udp", c.mixed))
		time.Sleep(streamTime)
		for _, opened := range byNode {
			opened.mustEcho(t)
		}
		// A UDP flow that had lost its pod and its source would echo too, but through an entry on another node.
		for _, m := range c.machines() {
			for at, opened := range byNode {
				if got := len(m.carried(opened)); (at == m.node && got != len(opened)) || (at != m.node && got > 0) {
					t.Fatalf("%s carries %d of the %d flows that began on %s:\n%s", m.node, got, len(opened), at,
						m.onNode("ipvsadm --list --connection --numeric | grep UDP || true"))
				}
			}
		}
	}
}

func (c *ipvsLab) newDatagramFlows(t *testing.T) {
	c.waitHandOver()
	c.moveTo(c.stream, c.second.node)
	older := c.open(t, "udp", c.stream)
	c.moveTo(c.stream, c.first.node)
	older.mustEcho(t)
	if len(c.first.carried(older)) == len(older) {
		t.Fatal("the old owner is offered no datagram")
	}
	c.second.unplug(t)
	var newer flows
	for began := time.Now(); time.Since(began) < faultTime/2; {
		newer = append(newer, c.open(t, "udp", c.stream)...)
		time.Sleep(lab.EchoInterval)
	}
	t.Logf("%d new flows lost no datagram", len(newer))
}

func (c *ipvsLab) deadOldNode(t *testing.T) {
	old := c.handedOver(t, c.web)
	plugIn := c.second.unplug(t)
	old.mustBeReset(t)
	var again flows
	for _, conn := range old {
		conn.Close()
		again = append(again, c.dial(t, "tcp", conn.LocalAddr(), conn.RemoteAddr().String()))
	}
	again.mustEcho(t)

	plugIn()
	c.waitHandOver()
	if stale := len(c.second.carried(again)); stale != len(again) {
		t.Fatalf("%s has only %d stale entries", c.second.node, stale)
	}
	for _, node := range []*lab.Node{c.outside, c.second.node} {
		c.moveTo(c.web, node)
		again.mustEcho(t)
	}
}

// The Service's pod is on the third node, since one that the owner could not reach would be lost in any case.
func (c *ipvsLab) partition(t *testing.T) {
	older := c.handedOver(t, c.last)
	c.leaveOn(c.last, c.first.node)
	newer := c.open(t, "tcp", c.last)
	undo := c.dropBetweenMachines(t, anyFrame)
	for _, m := range c.machines() {
		m.node.WaitReport("that it misses a node", func(s v1alpha1.SpeakerStatus) bool {
			return slices.ContainsFunc(s.Warnings, func(w v1alpha1.Note) bool { return w.Reason == "PeersUnheard" })
		})
	}
	// Until these patient probes have told a partition from a death, a connection that is handed over would be reset.
	olderMustEcho := older.startEcho(t)
	c.Keeps(faultTime/2, c.last, c.WaitOwner(c.last, c.first.node))
	newer.mustEcho(t)
	undo()
	olderMustEcho()
}

func (c *ipvsLab) pausedLAN(t *testing.T) {
	old := c.handedOver(t, c.web)
	undo := c.dropBetweenMachines(t, anyFrame)
	mustEcho := old.startEcho(t)
	c.LAN.DropFor(faultTime, anyFrame)
	undo()
	mustEcho()
}

func (c *ipvsLab) blockedPing(t *testing.T) {
	old := c.handedOver(t, c.web)
	pings := []string{"icmp type echo-request", "icmpv6 type echo-request"}
	c.LAN.Drop(pings...)
	c.dropBetweenMachines(t, pings...)
	for _, addr := range []netip.Addr{c.second.node.IPv4, c.second.node.IPv6} {
		if c.first.ping(c.first.namespace, addr) == nil {
			t.Fatalf("%s still answers ping", addr)
		}
	}
	c.Holds(faultTime, "the connections to work", func() error { old.mustEcho(t); return nil })
}

// The connections are silent from before the last move, so the new speaker's rules must find them.
func (c *ipvsLab) twoMovesOld(t *testing.T) {
	c.waitHandOver()
	var all flows
	for _, node := range []*lab.Node{c.second.node, c.outside} {
		c.moveTo(c.web, node)
		all = append(all, c.open(t, "tcp", c.web)...)
	}
	c.leaveOn(c.web, c.first.node)
	c.first.stopSpeaker()
	c.first.startSpeaker()
	c.first.waitHealthy(speakerHealthPort, "/readyz")
	all.mustEcho(t)
	c.Keeps(0, c.web, c.first.node)
}

// deletedNode needs only the second node and the one outside. The speaker's pod and its object go with the Node.
func (c *ipvsLab) deletedNode(t *testing.T) {
	gone := c.second
	c.moveTo(c.last, gone.node)
	old := c.open(t, "tcp", c.last)
	c.moveTo(c.last, c.outside)
	gone.stopSpeaker()
	c.Kubectl("delete", "node", gone.node.Name)
	c.Kubectl("-n", c.Namespace, "delete", "speaker", gone.node.Name, "--ignore-not-found")
	c.outside.Speaker.Restart()
	time.Sleep(faultTime)
	old.mustEcho(t)
	c.Keeps(0, c.last, c.outside)
}
