package soak

import (
	"time"
)

// In each of these faults addresses leave a node that lives on, so hand-over must keep every connection.

// A stall is long enough for the addresses to move, and too short for BFD to end the node's BGP session.
const stall = 1500 * time.Millisecond

// stallOwner takes a node off the wire for a moment, as a snapshot of its virtual machine would.
func (s *soak) stallOwner() (undo func()) {
	node, speaker := s.anchorOwner()
	unblock := node.Block()
	speaker.Freeze()
	s.pause(stall)
	unblock()
	speaker.Thaw()
	return func() {}
}
