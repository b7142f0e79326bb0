package handover

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	probeInterval = 250 * time.Millisecond
	// missesUntilDead make 5.5 s. That rides out a stall of 5 s, and ends in time for the retransmission that a Linux
	// client sends after 6 to 7 s. Probes are counted, not timed, so that a stall of this node accuses no other.
	missesUntilDead = 22
)

// peer is another node that has a Speaker.
type peer struct {
	name      string
	handsOver bool
	lease     view.LeaseState
	paths     []path
	// ownerUntil is when it was last seen to lose an address. It is zero if it never was.
	ownerUntil time.Time

	// misses counts the probes since its last sign of life.
	misses int
	// echoes is true once it has answered a ping. Until then its silence may be a firewall's, and counts only if it
	// is suspect, which it is from losing an address by silence until its speaker is heard, or has no Lease.
	echoes, suspect bool
	// dead is true from its last allowed miss until its speaker is heard. A ping does not end that: a node that has
	// just booted answers ping, and has no rules yet.
	dead bool
}

// path is a way to reach a peer without a router.
type path struct {
	// link is this node's; mac and address are the peer's.
	link    string
	mac     view.MAC
	address netip.Addr
}

func (p *peer) answers() bool { return p.misses < missesUntilDead }

// The four events below report whether they have changed the peer's part in searches.

func (p *peer) probed() (changed bool) {
	if p.echoes || p.suspect || p.lease == view.LeaseGone {
		p.misses++
		// A node whose speaker has been heard again gets as long again to answer.
		p.dead = p.misses%missesUntilDead == 0
	}
	return p.dead
}

func (p *peer) echoed() (changed bool) {
	p.echoes = true
	return !p.dead && p.clearMisses()
}

func (p *peer) speakerHeard() (changed bool) {
	p.dead, p.suspect = false, false
	return !p.echoes && p.clearMisses()
}

func (p *peer) lostAddress(silence time.Duration) (changed bool) {
	if p.dead {
		return false
	}
	// Misses from before its speaker was last heard say nothing about now.
	changed = !p.answers() && p.clearMisses()
	if silence > 0 {
		p.suspect, p.misses = true, min(max(p.misses, int(silence/probeInterval)), missesUntilDead-1)
	}
	return changed
}

func (p *peer) clearMisses() (changed bool) {
	changed, p.misses = !p.answers(), 0
	return changed
}

func sameFamily(addr netip.Addr) func(netip.Addr) bool {
	return func(other netip.Addr) bool { return other.Is4() == addr.Is4() }
}

// path picks a path to an address of some kind: on the preferred link if there is one, else on any.
func (p *peer) path(preferred string, kind func(netip.Addr) bool) (best path, found bool) {
	for _, way := range p.paths {
		if kind(way.address) && (!found || (way.link == preferred && best.link != preferred)) {
			best, found = way, true
		}
	}
	return best, found
}

// addresses returns the address of each family at which the peer is reached.
func (p *peer) addresses(preferred string) (found []netip.Addr) {
	for _, family := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
		if way, ok := p.path(preferred, family); ok {
			found = append(found, way.address)
		}
	}
	return found
}

// linkFacing names this node's link to the peer's link with a MAC, if there is a path between them.
func (p *peer) linkFacing(mac view.MAC) string {
	if i := slices.IndexFunc(p.paths, func(way path) bool { return way.mac == mac }); i >= 0 {
		return p.paths[i].link
	}
	return ""
}

// pathsBetween lists the other node's addresses that are on this node's subnets.
func pathsBetween(own, other []view.Link) (paths []path) {
	for _, link := range own {
		for _, far := range other {
			for _, prefix := range far.Addresses {
				if onSubnet(link, prefix.Addr()) && !prefix.IsSingleIP() {
					paths = append(paths, path{link: link.Name, mac: far.MAC, address: prefix.Addr()})
				}
			}
		}
	}
	return paths
}

// onSubnet is false for the link's own address, which virtual machines behind separate NATs all have.
func onSubnet(link view.Link, addr netip.Addr) bool {
	return addr.IsGlobalUnicast() &&
		slices.ContainsFunc(link.Addresses, func(p netip.Prefix) bool { return p.Contains(addr) }) &&
		!slices.ContainsFunc(link.Addresses, func(p netip.Prefix) bool { return p.Addr() == addr })
}

// SetNodes says what Kubernetes knows of all nodes, and which links this node has.
func (t *Tracker) SetNodes(now time.Time, nodes []*view.Node, own []view.Link) {
	known := t.peers
	t.peers, t.byMAC, t.byAddress = map[string]*peer{}, map[view.MAC]*peer{}, map[netip.Addr]*peer{}
	for _, node := range nodes {
		if node.Speaker == nil || node.Name == t.node {
			continue
		}
		p := known[node.Name]
		if p == nil {
			p = &peer{name: node.Name}
		}
		p.handsOver, p.lease, p.paths = node.Speaker.HandOver, node.Lease, pathsBetween(own, node.Speaker.Links)
		t.peers[p.name] = p
		for _, link := range node.Speaker.Links {
			for _, mac := range append(slices.Clone(link.PortMACs), link.MAC) {
				index(t.byMAC, mac, p)
			}
			for _, prefix := range link.Addresses {
				index(t.byAddress, prefix.Addr(), p)
			}
		}
	}
	for name, p := range known {
		if t.peers[name] == nil {
			p.dead, p.misses = true, missesUntilDead
		}
	}
	// A cloned machine has this node's MAC, and cannot be told from it.
	for _, link := range own {
		delete(t.byMAC, link.MAC)
	}
	t.adoptInherited(now)
	t.stale = true
}

// index files a peer under a key, or nil if another peer has that key too.
func index[K comparable](peers map[K]*peer, key K, p *peer) {
	if other, taken := peers[key]; taken && other != p {
		p = nil
	}
	peers[key] = p
}

func (t *Tracker) adoptInherited(now time.Time) {
	for _, route := range t.inherited {
		m := move{from: t.byAddress[route.First], until: route.Until.Round(time.Minute)}
		if m.from != nil {
			t.noteFormerOwner(now, m.from)
			if i := slices.IndexFunc(m.from.paths, func(way path) bool { return way.address == route.First }); i >= 0 {
				m.link = m.from.paths[i].link
			}
		}
		t.moves[route.Address] = m
	}
	t.inherited = nil
}
