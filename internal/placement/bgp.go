package placement

import (
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// BGP says which nodes send routes for an address. There is no election: all that may, do.
type BGP struct {
	// Advertised is true if a BGPAdvertisement covers the address and one of its holders.
	Advertised bool
	// Nodes are ordered by name. If there are none, Refusal says why.
	Nodes   []Advertiser
	Refusal *reason.Why
	// Unserved are the holders that some of Nodes cannot serve.
	Unserved Unserved
	Warnings []reason.Why
}

// Advertiser is a node that sends routes for an address.
type Advertiser struct {
	Node string
	// Peers are the BGPPeers that are to hear them, sorted, whatever the state of their sessions.
	Peers []string
}

// Route is what one advertisement has a node tell one peer about an address.
type Route struct {
	Peer   string
	Prefix netip.Prefix
	// Advertisement gives the route its attributes.
	Advertisement *config.BGPAdvertisement
}

// BGP lists the nodes with a live speaker that advertise an address that the holders share.
func (c *Cluster) BGP(addr netip.Addr, holders []Holder) BGP {
	pool, refusal := c.PoolFor(addr)
	if pool == nil {
		return BGP{Refusal: refusal}
	}
	ads := bgpAdvertisements(pool, holders)
	if c.isAnothers(addr, holders) {
		return BGP{} // Layer 2 has the reason.
	}
	if len(ads) == 0 {
		return BGP{Refusal: noBGPAdvertisement(addr, pool)}
	}
	result := BGP{Advertised: true}
	serves, unserved := c.servers(addr, ads, holders, "")
	var furthest offer
	for _, node := range c.Nodes {
		if !node.HasRunningSpeaker() {
			continue
		}
		o := c.offer(node, addr, ads, holders, serves)
		if len(o.routes) == 0 {
			if o.unmet > furthest.unmet {
				furthest = o
			}
			continue
		}
		result.Nodes = append(result.Nodes, Advertiser{Node: node.Name, Peers: PeersOf(o.routes)})
		if o.clash != nil && result.Warnings == nil {
			result.Warnings = []reason.Why{*o.clash}
		}
	}
	if len(result.Nodes) == 0 {
		result.Refusal = c.noAdvertiser(furthest, addr, ads, holders)
	} else {
		result.Unserved = unserved
	}
	return result
}

// Routes returns what a node is to send for an address. It does not ask whether the node's speaker is live: the
// caller is that speaker, and its routes must stay while it cannot renew its Lease.
func (c *Cluster) Routes(name string, addr netip.Addr, holders []Holder) []Route {
	node, pool := c.byName[name], c.Config.AnnouncingPool(addr)
	if node == nil || pool == nil || len(pool.BGP) == 0 || c.isAnothers(addr, holders) {
		return nil
	}
	ads := bgpAdvertisements(pool, holders)
	serves, _ := c.servers(addr, ads, holders, name)
	routes := c.offer(node, addr, ads, holders, serves).routes
	if slices.ContainsFunc(holders, func(h Holder) bool { return h.Service.Local }) {
		routes = append(routes, hostRoutes(addr, routes)...)
	}
	return routes
}

// hostRoutes returns a host route for each peer that would hear of an address only through aggregates, with the
// attributes of the most specific. An address under the Local policy needs it: other Services have nodes without its
// pod send the same aggregate, and those nodes would drop its traffic.
func hostRoutes(addr netip.Addr, routes []Route) []Route {
	var added []Route
	for _, route := range routes {
		moreSpecific := func(r Route) bool { return r.Peer == route.Peer && r.Prefix.Bits() > route.Prefix.Bits() }
		if !route.Prefix.IsSingleIP() && !slices.ContainsFunc(routes, moreSpecific) {
			host := route
			host.Prefix = netip.PrefixFrom(addr, addr.BitLen())
			added = append(added, host)
		}
	}
	return added
}

// Sessions returns the peers that select a node, by name. It holds a session with each, routes or no routes.
func (c *Cluster) Sessions(name string) []config.Peer {
	node := c.byName[name]
	if node == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Config.Peers), func(p config.Peer) bool {
		return !p.NodeSelectors.Matches(node.Labels)
	})
}

// PeersOf names the peers that hear any of the routes, sorted.
func PeersOf(routes []Route) []string {
	peers := make([]string, len(routes))
	for i, route := range routes {
		peers[i] = route.Peer
	}
	slices.Sort(peers)
	return slices.Compact(peers)
}

// Carries reports whether a peer's session takes routes of an address's family.
func Carries(peer *config.Peer, addr netip.Addr) bool {
	return peer.DualStack || peer.Interface != "" || peer.Address.Is4() == addr.Is4()
}

func bgpAdvertisements(pool *config.Pool, holders []Holder) []*config.BGPAdvertisement {
	var ads []*config.BGPAdvertisement
	for i := range pool.BGP {
		ad := &pool.BGP[i]
		if slices.ContainsFunc(holders, func(h Holder) bool { return ad.ServiceSelectors.Matches(h.Service.Labels) }) {
			ads = append(ads, ad)
		}
	}
	return ads
}

// offer is one node's routes for an address or, if it has none, the first requirement that it fails.
type offer struct {
	routes []Route
	unmet  requirement
	// clash is set if two of the advertisements disagree on localPref.
	clash *reason.Why
}

// servers returns the test of whether a node has the endpoints to send an address's routes, and the holders that this
// leaves unserved. self is the node whose speaker asks, if one does.
//
// A router spreads every holder's traffic over all nodes that send a route. So a later Local holder narrows them to
// those with its endpoints too, as long as a sound one is left. Its node may have no session, which other speakers do
// not know, so one from another namespace narrows nothing.
func (c *Cluster) servers(
	addr netip.Addr, ads []*config.BGPAdvertisement, holders []Holder, self string,
) (func(node string) bool, Unserved) {
	if len(holders) == 1 {
		return holders[0].servedOn, Unserved{}
	}
	var nodes []string
	for _, node := range c.Nodes {
		if (node.HasRunningSpeaker() || node.Name == self) && len(c.reach(node, addr, ads).routes) > 0 {
			nodes = append(nodes, node.Name)
		}
	}
	p := precedenceOf(addr, holders, nodes)
	servedBy := func(h Holder) []string {
		return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return !h.servedOn(node) })
	}
	sound := func(node string) bool { return c.byName[node].Ready && c.Fault(node, addr) == nil }
	nodes = servedBy(p.lead)
	for _, h := range p.others {
		both := servedBy(h)
		if slices.ContainsFunc(both, sound) && h.Service.Key.Namespace == p.lead.Service.Key.Namespace {
			nodes = both
		}
	}
	return func(node string) bool { return slices.Contains(nodes, node) }, p.unserved(addr, nodes...)
}

// fullOffer is a node's offer if it were not cordoned.
func (c *Cluster) fullOffer(
	node *view.Node, addr netip.Addr, ads []*config.BGPAdvertisement, holders []Holder, serves func(string) bool,
) offer {
	switch o := c.reach(node, addr, ads); {
	case len(o.routes) == 0:
		return o
	case !serves(node.Name) || c.leavesToSoundNode(node, addr, ads, serves):
		return offer{unmet: needEndpoint}
	default:
		return checkLocalPref(o.routes, holders)
	}
}

// reach is a node's offer if it had the endpoints.
func (c *Cluster) reach(node *view.Node, addr netip.Addr, ads []*config.BGPAdvertisement) offer {
	ads = slices.DeleteFunc(slices.Clone(ads), func(ad *config.BGPAdvertisement) bool {
		return !ad.NodeSelectors.Matches(node.Labels)
	})
	if len(ads) == 0 {
		return offer{unmet: needSelected}
	}
	if !c.Eligible(node) {
		return offer{unmet: needEligible}
	}
	routes, peered := c.routesToPeers(node, addr, ads)
	switch {
	case !peered:
		return offer{unmet: needPeer}
	case len(routes) == 0:
		return offer{unmet: needFamily}
	}
	return offer{routes: routes}
}

// routesToPeers also reports whether the advertisements mean any of the node's peers, of whatever family.
func (c *Cluster) routesToPeers(
	node *view.Node, addr netip.Addr, ads []*config.BGPAdvertisement,
) (routes []Route, peered bool) {
	for i := range c.Config.Peers {
		peer := &c.Config.Peers[i]
		if !peer.NodeSelectors.Matches(node.Labels) {
			continue
		}
		for _, ad := range ads {
			if !ad.SendsTo(peer.Name) {
				continue
			}
			peered = true
			if Carries(peer, addr) {
				routes = append(routes, Route{Peer: peer.Name, Prefix: aggregate(addr, ad), Advertisement: ad})
			}
		}
	}
	return routes, peered
}

func aggregate(addr netip.Addr, ad *config.BGPAdvertisement) netip.Prefix {
	if addr.Is4() {
		return netip.PrefixFrom(addr, ad.AggregationLength).Masked()
	}
	return netip.PrefixFrom(addr, ad.AggregationLengthV6).Masked()
}

// checkLocalPref looks for two routes that tell one peer of one prefix with different localPrefs. If a Service's own
// labels bring that about, it is not announced, as under MetalLB. Any other such pair only warns, and the higher
// value is sent: refusing would let one new advertisement silence a whole pool, or one Service those it shares with.
func checkLocalPref(routes []Route, holders []Holder) offer {
	result := offer{routes: routes}
	var refusal *reason.Why
	unaffected := holders
	for i, a := range routes {
		for _, b := range routes[:i] {
			if a.Peer != b.Peer || a.Prefix != b.Prefix || a.Advertisement.LocalPref == b.Advertisement.LocalPref {
				continue
			}
			result.clash = localPrefClash(b, a)
			if len(a.Advertisement.ServiceSelectors)+len(b.Advertisement.ServiceSelectors) == 0 {
				continue
			}
			refusal = result.clash
			unaffected = slices.DeleteFunc(slices.Clone(unaffected), func(h Holder) bool {
				return a.selects(h) && b.selects(h)
			})
		}
	}
	if refusal == nil {
		return result
	}
	result.routes = slices.DeleteFunc(routes, func(r Route) bool { return !slices.ContainsFunc(unaffected, r.selects) })
	result.unmet, result.clash = needOneLocalPref, refusal
	return result
}

func (r Route) selects(h Holder) bool {
	return r.Advertisement.ServiceSelectors.Matches(h.Service.Labels)
}
