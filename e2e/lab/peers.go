package lab

import (
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

// WaitPeer waits until a node's report on a BGPPeer passes check.
func (n *Node) WaitPeer(name, what string, check func(v1alpha1.Peer) bool) (found v1alpha1.Peer) {
	n.WaitReport("peer "+name+" "+what, func(status v1alpha1.SpeakerStatus) bool {
		i := slices.IndexFunc(status.Peers, func(p v1alpha1.Peer) bool { return p.Name == name })
		if i < 0 {
			return false
		}
		found = status.Peers[i]
		return check(found)
	})
	return found
}

// WaitEstablished waits until the node reports its session with a BGPPeer as established.
func (n *Node) WaitEstablished(name string) v1alpha1.Peer {
	return n.WaitPeer(name, "established", func(p v1alpha1.Peer) bool { return p.State == v1alpha1.PeerEstablished })
}

// WaitPeerError waits until the node reports its session with a BGPPeer as down, with an error that has this text.
func (n *Node) WaitPeerError(name, says string) {
	n.WaitPeer(name, "down, saying "+says, func(p v1alpha1.Peer) bool {
		return p.State != v1alpha1.PeerEstablished && strings.Contains(p.LastError, says)
	})
}

// WaitBFD waits until the node reports an established session whose BFD is in a state, with this text in its message.
func (n *Node) WaitBFD(name, state, says string) {
	n.WaitPeer(name, "with BFD "+state+", saying "+says, func(p v1alpha1.Peer) bool {
		return p.State == v1alpha1.PeerEstablished && p.BFD == state && strings.Contains(p.BFDMessage, says)
	})
}
