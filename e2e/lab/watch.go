package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strings"
)

// cleanProbes is how many answered probes show that a watcher has settled.
const cleanProbes = 10

// WaitWatched waits until another node probes this interface steadily, as it does soon after the interface has come to
// answer for an address. A fault that came sooner would be a second fault, not a first.
func (l *Lab) WaitWatched(nic *NIC) {
	l.t.Helper()
	capture := nic.Capture()
	defer capture.Stop()
	// The first two successors watch, and either may be the one that matters.
	wanted := min(2, len(l.Nodes)-1)
	l.Wait(fmt.Sprintf("%d nodes to probe %s", wanted, nic.host), func() error {
		var watchers []*Node
		for _, node := range l.Nodes {
			// Of two nodes that watch each other, only one sends probes.
			pongs := capture.Frames(func(f Frame) bool {
				return f.Kind == Pong &&
					(f.From == nic.MAC && l.nodeAt(f.To) == node || f.To == nic.MAC && l.nodeAt(f.From) == node)
			})
			if len(pongs) >= cleanProbes {
				watchers = append(watchers, node)
			}
		}
		if len(watchers) < wanted {
			return fmt.Errorf("only %v do", watchers)
		}
		return nil
	})
}

// Claimants returns the nodes that announcements and answers have pointed an address to, in turn. One that points
// elsewhere gives a nil node.
func (c *Capture) Claimants(addr netip.Addr) (nodes []*Node) {
	claims := func(f Frame) bool { return f.Address == addr && (f.Kind == Announcement || f.Kind == Answer) }
	for _, f := range c.Frames(claims) {
		nodes = append(nodes, c.lab.nodeAt(f.At))
	}
	return slices.Compact(nodes)
}

// MustNotHaveMoved fails the story unless the owner answers for the Service, and every announcement and answer in the
// capture has pointed the Service's addresses to it.
func (c *Capture) MustNotHaveMoved(s *Service, owner *Node) {
	c.lab.t.Helper()
	c.lab.Keeps(0, s, owner)
	for _, addr := range s.Addresses() {
		c.lab.Wait("the capture to have an answer for "+addr.String(), func() error {
			if len(c.Claimants(addr)) == 0 {
				return errors.New("it has none, so it could not have seen a move")
			}
			return nil
		})
		if claimants := c.Claimants(addr); !slices.Equal(claimants, []*Node{owner}) {
			c.lab.t.Fatalf("%s was pointed to %v in turn, want only %s", addr, claimants, owner)
		}
	}
}

// CachedNode returns the node that the host's ARP or neighbour cache has for an address, or nil.
func (h *Host) CachedNode(addr netip.Addr) *Node {
	h.lab.t.Helper()
	entry := h.Run("ip", "neighbour", "show", addr.String())
	for _, node := range h.lab.Nodes {
		if slices.ContainsFunc(node.NICs, func(nic *NIC) bool { return strings.Contains(entry, nic.MAC.String()) }) {
			return node
		}
	}
	return nil
}

// Saturate runs sixteen busy loops for each of the machine's cores, until stop is called or the story ends.
func (l *Lab) Saturate() (stop func()) {
	l.t.Helper()
	busy := make([]*Process, 16*runtime.NumCPU())
	for i := range busy {
		busy[i] = l.Control.Process("busy loop", "sh", "-c", "while :; do :; done")
		busy[i].Start()
	}
	return l.untilStoryEnds(func() {
		for _, p := range busy {
			p.Kill()
		}
	})
}
