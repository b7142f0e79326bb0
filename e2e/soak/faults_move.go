package soak

import (
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// In each of these faults addresses or routes leave a node that lives on, so hand-over must keep every connection.

// A stall is long enough for the addresses to move, and too short for BFD to end the node's BGP session.
const stall = 1500 * time.Millisecond

// stallOwner takes a node off the wire for a moment, as a snapshot of its virtual machine would.
func (s *soak) stallOwner() (undo func()) {
	node, speaker := s.anchorOwner()
	speaker.Freeze()
	node.BlockFor(stall)
	speaker.Thaw()
	return func() {}
}

// moveAround moves an anchor through every node and back.
func (s *soak) moveAround() (undo func()) {
	moved := s.anchors[s.choice(anchorsOnLAN)]
	first := s.Owner(moved.Service)
	for _, node := range append(first.Others(), first) {
		s.command("move", moved.Name, "--to", node.Name)
		s.WaitOwner(moved.Service, node)
		s.pause(s.between(0, time.Second))
	}
	return func() {}
}

// drainOwner cordons a node, and spreads the addresses again afterwards.
func (s *soak) drainOwner() (undo func()) {
	node, _ := s.anchorOwner()
	s.Kubectl("cordon", node.Name)
	s.waitTrafficLeaves(node)
	return func() {
		s.Kubectl("uncordon", node.Name)
		// The plan is for the Services as they are, and the churn would delete some before they had moved.
		s.churn.pause()
		s.command("rebalance")
	}
}

// upgradeSpeakers restarts the speakers in turn, as a DaemonSet's roll does. It spares the first, as killableSpeaker
// does.
func (s *soak) upgradeSpeakers() (undo func()) {
	for _, speaker := range s.speakers[1:] {
		s.upgrade(speaker)
	}
	return func() {}
}

func (s *soak) upgrade(speaker *role) {
	s.journal.note("upgrading %s", speaker.name)
	speaker.Stop()
	s.pause(s.between(time.Second, 2*time.Second))
	s.revive(speaker)
	speaker.WaitReady()
}

// rehash has the router spread a Local Service's flows over fewer nodes, and then over all again.
func (s *soak) rehash() (undo func()) {
	local, node := s.anchor("routed-local"), s.Nodes[s.random.IntN(len(s.Nodes))]
	serveOn := func(nodes []*lab.Node) {
		var endpoints []lab.Endpoint
		for _, node := range nodes {
			endpoints = append(endpoints, lab.Ready(node))
		}
		local.SetEndpoints(endpoints...)
		s.router.WaitReaches(local.Service, nodes...)
	}
	serveOn(node.Others())
	return func() { serveOn(s.Nodes) }
}

// command runs Fairlead's command line until it succeeds, since a node that has just recovered is refused for a while.
func (s *soak) command(args ...string) {
	s.wait("fairlead "+strings.Join(args, " "), func() error {
		out, err := s.TryFairlead("", args...)
		s.journal.note("fairlead %v: %s (error: %v)", args, strings.TrimSpace(out), err)
		return err
	})
}
