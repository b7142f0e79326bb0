package placement

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Candidate is a node that may answer for an address.
type Candidate struct {
	Node string
	// Link is the interface on which it takes part in the election, and would answer.
	Link string
	// Tier is lower for better candidates, and the same for equal ones.
	Tier int
}

// Layer2 says who may answer ARP or NDP for an address.
type Layer2 struct {
	// Advertised is true if an L2Advertisement covers the address and one of its holders.
	Advertised bool
	// Candidates are ordered by tier, then by name. If there are none, Refusal says why.
	Candidates []Candidate
	Refusal    *reason.Why
	// Lapsed would be candidates, in the same tiers, but that their speakers' Leases have run out. A speaker that
	// has lost only the API server keeps what it still answers for.
	Lapsed []Candidate
	// FurtherLinks holds, for the candidates that have any, the other interfaces on which they would answer.
	FurtherLinks map[string][]string
	// Carrier names the node that has the address on one of its own interfaces. Its kernel answers, so it is the only
	// candidate. If it cannot serve the address, Refusal says why.
	Carrier string
	// CheckConflict is true if the address must be left to any other host that answers for it.
	CheckConflict bool
	// IgnoreConflict is true if the pool says that such answers mean nothing.
	IgnoreConflict bool
	// Unserved are the holders that the best candidate cannot serve.
	Unserved Unserved
	Warnings []reason.Why

	// ranking is nil unless Advertised.
	ranking *ranking
}

// Equal reports whether two results come to the same, whatever led to them.
func (l Layer2) Equal(other Layer2) bool {
	l.ranking, other.ranking = nil, nil
	return reflect.DeepEqual(l, other)
}

// Layer2 ranks the nodes for an address that the holders share.
func (c *Cluster) Layer2(addr netip.Addr, holders []Holder) Layer2 {
	pool, refusal := c.PoolFor(addr)
	if pool == nil {
		return Layer2{Refusal: refusal}
	}
	ads := l2Advertisements(pool, holders)
	if len(ads) == 0 {
		return Layer2{Refusal: noL2Advertisement(addr, pool)}
	}
	provisional := !inService(addr, holders)
	result := Layer2{
		Advertised: true, CheckConflict: provisional && !pool.SkipConflictCheck, IgnoreConflict: pool.SkipConflictCheck,
		ranking: &ranking{cluster: c, addr: addr, ads: ads, holders: holders},
	}

	reservation, reserved := c.reserved[addr]
	if reservation.ControlPlane {
		// Even for a Service that has long had it: an owner that is no member would cut clients off from the API.
		result.Refusal = ControlPlaneRefusal(addr)
		return result
	}
	if reserved && provisional && !pool.ListsAlone(addr) {
		result.Refusal = &reason.Why{
			Reason: ReservedAddress,
			Detail: fmt.Sprintf("%s is %s", addr, reservation.What),
			Fix:    fmt.Sprintf("use another address, or list it alone in pool %q if you mean it", pool.Name),
		}
		return result
	}
	if link, carried := c.carrierLink(reservation.Node, addr); carried {
		result.Carrier, result.CheckConflict = reservation.Node, false
		result.Candidates = []Candidate{{Node: reservation.Node, Link: link.Name}}
		result.Refusal = carrierRefusal(c.byName[reservation.Node], link, addr, holders)
		if result.Refusal == nil {
			result.Unserved = precedenceOf(addr, holders, []string{result.Carrier}).unserved(addr, result.Carrier)
		}
		return result
	}

	r := result.ranking
	r.rank()
	result.Candidates, result.Lapsed = r.tiers()
	result.FurtherLinks = furtherLinksByNode(r.scored)
	best := r.best()
	if best == nil {
		result.Refusal = noCandidate(r.furthest, addr, ads, holders)
		return result
	}
	result.Unserved = r.unserved(addr, best.node)
	if !best.onSubnet {
		fix := fmt.Sprintf("give pool %q addresses from the nodes' subnet, or give clients an on-link route to it",
			pool.Name)
		if link, _ := chooseLink(c.byName[best.node].Speaker.Links, addr, terms{anyLink: true}); onSubnet(link, addr) {
			fix = fmt.Sprintf("%s of node %q is on its subnet: add that to the interfaces of %s",
				link.Name, best.node, adNames(ads))
		}
		result.Warnings = append(result.Warnings, reason.Why{
			Reason: OffSubnet,
			Detail: fmt.Sprintf("%s is outside the subnets of the nodes that may announce it, "+
				"so only hosts that take it for a neighbour can reach it", addr),
			Fix: fix,
		})
	}
	return result
}

func l2Advertisements(pool *config.Pool, holders []Holder) []config.L2Advertisement {
	var ads []config.L2Advertisement
	for _, ad := range pool.L2 {
		if slices.ContainsFunc(holders, func(h Holder) bool { return ad.ServiceSelectors.Matches(h.Service.Labels) }) {
			ads = append(ads, ad)
		}
	}
	return ads
}

// carrierLink finds the link on which a node has an address of its own.
func (c *Cluster) carrierLink(name string, addr netip.Addr) (view.Link, bool) {
	node := c.byName[name]
	if node == nil || node.Speaker == nil {
		return view.Link{}, false
	}
	for _, link := range node.Speaker.Links {
		if slices.ContainsFunc(link.Addresses, func(p netip.Prefix) bool { return p.Addr() == addr }) {
			return link, true
		}
	}
	return view.Link{}, false
}

// terms is what the advertisements that select a node say of it, taken together.
type terms struct {
	anyLink bool
	links   []string
	weight  int
}

func termsFor(node *view.Node, ads []config.L2Advertisement) (t terms, selected bool) {
	for _, ad := range ads {
		if !ad.NodeSelectors.Matches(node.Labels) {
			continue
		}
		selected = true
		t.anyLink = t.anyLink || len(ad.Interfaces) == 0
		t.links = append(t.links, ad.Interfaces...)
		for _, p := range ad.Preferred {
			if (config.Selectors{p.Selector}).Matches(node.Labels) {
				t.weight += p.Weight
			}
		}
	}
	return t, selected
}

// chooseLink picks the main link on which a node would answer. A link on the address's subnet that has lost carrier
// rules out those off it: they lead to another network, where answering would help nobody.
func chooseLink(links []view.Link, addr netip.Addr, t terms) (view.Link, bool) {
	var best view.Link
	found := false
	for _, link := range links {
		if !t.anyLink && !slices.Contains(t.links, link.Name) {
			continue
		}
		if !found || compareLinks(link, best, addr) < 0 {
			best, found = link, true
		}
	}
	return best, found
}

func compareLinks(a, b view.Link, addr netip.Addr) int {
	if onSubnet(a, addr) && onSubnet(b, addr) && a.NoCarrier != b.NoCarrier {
		return trueFirst(b.NoCarrier, a.NoCarrier)
	}
	return cmp.Or(
		trueFirst(onSubnet(a, addr), onSubnet(b, addr)),
		trueFirst(a.Default, b.Default),
		trueFirst(hasGlobalAddress(a), hasGlobalAddress(b)),
		trueFirst(!a.NoCarrier, !b.NoCarrier),
		strings.Compare(a.Name, b.Name),
	)
}

func onSubnet(link view.Link, addr netip.Addr) bool {
	return slices.ContainsFunc(link.Addresses, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func hasGlobalAddress(link view.Link) bool {
	return slices.ContainsFunc(link.Addresses, func(p netip.Prefix) bool { return p.Addr().IsGlobalUnicast() })
}
