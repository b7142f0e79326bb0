package election

import (
	"iter"
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// situation is all that a state may read. It holds copies, and views that only look things up.
type situation struct {
	// now is the time of the event, and started that of the speaker's start.
	now, started time.Time

	ip   netip.Addr
	plan Plan
	// tier is this node's among the candidates, or noTier.
	tier    int
	query   query
	backoff backoff
	// conflict is the stranger that has answered for the address, if hasConflict.
	conflict    conflict
	hasConflict bool

	// link is nil if the address has none.
	link      linkView
	linkName  string
	noCarrier bool

	// node is this one.
	node  *liveness.Node
	nodes nodesView
	// described is what Kubernetes says of each node, by name.
	described map[string]*view.Node
	// justFailed are the peers whose failure the reviews under way are the first to see.
	justFailed []*liveness.Peer
	// speakerless and speakerlessMACs name the nodes that have no Speaker, by their addresses and by their MACs.
	speakerless     map[netip.Addr]string
	speakerlessMACs map[view.MAC]string

	hasAPI, mayStandIn, speakersMissing bool
}

// linkView is what a state may ask of a liveness.Link.
type linkView interface {
	CutOff() bool
	Isolated() bool
	KnownPeer(view.MAC) *liveness.Peer
	PeerNamed(node, link string) *liveness.Peer
}

// nodesView is what a state may ask of the liveness.Monitor.
type nodesView interface {
	Nodes() iter.Seq[*liveness.Node]
	NodeWith(view.MAC) (node *liveness.Node, listed bool)
}

func (a *address) situation() *situation {
	m := a.m
	in := &situation{
		now: m.now, started: m.started,
		ip: a.ip, plan: a.plan, tier: a.tier, query: a.query, backoff: a.backoff,
		node: m.monitor.Self(), nodes: m.monitor, justFailed: m.backlog.failed, speakerless: m.speakerless,
		hasAPI: m.monitor.HasAPI(), mayStandIn: m.options.StandIn, speakersMissing: m.speakersMissing,
	}
	in.described, in.plan.firstOwner = m.described, a.firstOwner()
	in.conflict, in.hasConflict = m.conflicts[a.ip]
	if l := a.link; l != nil {
		in.link, in.linkName, in.noCarrier, in.speakerlessMACs = l.Link, l.Name, l.NoCarrier, l.speakerless
	}
	return in
}
