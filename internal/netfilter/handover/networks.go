package handover

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// Network says at which addresses the other nodes are reached with the packets for some Service addresses. Those on one
// of this node's subnets stay on that subnet, since a strict rp_filter drops a client's packet on another link.
type Network struct {
	// Subnet holds the Service addresses, unless an earlier Network's does. Each family's last holds them all.
	Subnet netip.Prefix
	// Own is this node's address there.
	Own  netip.Addr
	Hops []Hop
}

// Hop is a way to another node that needs no router.
type Hop struct {
	Node    string
	Address netip.Addr
	// MACs are those that the node's frames can carry.
	MACs []view.MAC
}

// Sender says where the answers go to the packets from a MAC.
type Sender struct {
	MAC     view.MAC
	Address netip.Addr
}

// peer is another node.
type peer struct {
	name  string
	links []view.Link
	// running is true while its speaker has a Lease. left is true once Kubernetes no longer describes it.
	running, left bool
}

func macsOf(links ...view.Link) (macs []view.MAC) {
	for _, link := range links {
		for _, mac := range append([]view.MAC{link.MAC}, link.PortMACs...) {
			if !slices.Contains(macs, mac) {
				macs = append(macs, mac)
			}
		}
	}
	return macs
}

// path is an address of a peer on one of this node's subnets.
type path struct {
	own     netip.Prefix
	address netip.Addr
	far     view.Link
}

// paths lists a peer's paths in the family of a subnet, best first. One whose cable is out counts too: asked another
// way, the peer would claim flows on that subnet to which it cannot reply.
func (t *Tracker) paths(p *peer, family netip.Prefix) []path {
	byNoCarrier := map[bool][]path{}
	for _, own := range t.subnets {
		for _, far := range p.links {
			for _, prefix := range far.Addresses {
				// A single address may float between nodes, and machines behind separate NATs have the same.
				addr := prefix.Addr()
				if family.Contains(addr) && own.Contains(addr) && !prefix.IsSingleIP() &&
					!slices.ContainsFunc(t.subnets, func(p netip.Prefix) bool { return p.Addr() == addr }) {
					byNoCarrier[far.NoCarrier] = append(byNoCarrier[far.NoCarrier], path{own, addr, far})
				}
			}
		}
	}
	return append(byNoCarrier[false], byNoCarrier[true]...)
}

// subnetsOf returns a node's own addresses, those of the link with the default route first.
func subnetsOf(links []view.Link) (subnets []netip.Prefix) {
	for _, isDefault := range []bool{true, false} {
		for _, link := range links {
			for _, prefix := range link.Addresses {
				usable := !link.NoCarrier && prefix.Addr().IsGlobalUnicast() && !prefix.IsSingleIP()
				if usable && link.Default == isDefault {
					subnets = append(subnets, prefix)
				}
			}
		}
	}
	return subnets
}

var families = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}

// survey works out the networks and the senders.
func (t *Tracker) survey() {
	t.networks, t.senders = nil, nil
	for _, family := range families {
		rest := t.network(family, family)
		for _, own := range t.subnets {
			same := func(n Network) bool { return n.Subnet == own.Masked() }
			if !family.Contains(own.Addr()) || slices.ContainsFunc(t.networks, same) {
				continue
			}
			n := t.network(own.Masked(), family)
			if !slices.EqualFunc(n.Hops, rest.Hops, func(a, b Hop) bool { return a.Address == b.Address }) {
				t.networks = append(t.networks, n)
			}
		}
		t.networks = append(t.networks, rest)
		for _, p := range t.peers {
			t.addSenders(p, t.paths(p, family))
		}
	}
}

func (t *Tracker) network(subnet, family netip.Prefix) Network {
	n := Network{Subnet: subnet}
	for _, p := range t.peers {
		paths, macs := t.paths(p, family), t.distinctMACs(p)
		if len(paths) > 0 && len(macs) > 0 {
			way := preferred(paths, func(way path) bool { return subnet.Contains(way.address) })
			n.Own, n.Hops = cmp.Or(n.Own, way.own.Addr()), append(n.Hops, Hop{p.name, way.address, macs})
		}
	}
	return n
}

func (t *Tracker) addSenders(p *peer, paths []path) {
	if len(paths) == 0 {
		return
	}
	for _, mac := range t.distinctMACs(p) {
		way := preferred(paths, func(way path) bool { return slices.Contains(macsOf(way.far), mac) })
		t.senders = append(t.senders, Sender{mac, way.address})
	}
}

// distinctMACs leaves out those that a cloned machine, or this one, has too.
func (t *Tracker) distinctMACs(p *peer) []view.MAC {
	return slices.DeleteFunc(macsOf(p.links...), func(mac view.MAC) bool {
		owner, listed := t.macs[mac]
		return listed && owner.Node != p.name
	})
}

// preferred returns the first path that is wanted, or else the first of all.
func preferred(paths []path, wanted func(path) bool) path {
	return paths[max(0, slices.IndexFunc(paths, wanted))]
}
