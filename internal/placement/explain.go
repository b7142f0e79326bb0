package placement

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Explanation gives the reasons, node by node, for a result of Layer2 or of BGP.
type Explanation struct {
	// Advertisements cover the address and one of its holders. PassedOver cover it, but select none of its holders.
	Advertisements, PassedOver []string
	// Out says why a node may not announce the address.
	Out map[string]string
	// Behind says why a candidate is not in the best tier.
	Behind map[string]string
}

// ExplainLayer2 says what Layer2 makes of each advertisement and each node.
func (c *Cluster) ExplainLayer2(addr netip.Addr, holders []Holder) Explanation {
	explanation := Explanation{Out: map[string]string{}, Behind: map[string]string{}}
	pool := c.Config.AnnouncingPool(addr)
	if pool == nil {
		return explanation
	}
	ads := l2Advertisements(pool, holders)
	for _, ad := range pool.L2 {
		explanation.note(ad.Name,
			slices.ContainsFunc(ads, func(used config.L2Advertisement) bool { return used.Name == ad.Name }))
	}
	result := c.Layer2(addr, holders)
	if !result.Advertised {
		return explanation
	}
	for _, node := range c.Nodes {
		if why := result.out(node); why != "" {
			explanation.Out[node.Name] = why
		} else if why := result.ranking.behind(node.Name); why != "" {
			explanation.Behind[node.Name] = why
		}
	}
	return explanation
}

// Behind says why a node is no candidate, or not in the best tier. It is empty if it is, or if no advertisement covers
// the address.
func (l Layer2) Behind(name string) string {
	if l.ranking == nil || l.ranking.cluster.Node(name) == nil {
		return ""
	}
	return cmp.Or(l.out(l.ranking.cluster.Node(name)), l.ranking.behind(name))
}

// out says why a node is no candidate. It is empty for one that is.
func (l Layer2) out(node *view.Node) string {
	r := l.ranking
	switch {
	case l.Carrier == node.Name:
		return ""
	case l.Carrier != "":
		return fmt.Sprintf("the address is node %q's own", l.Carrier)
	case !node.HasRunningSpeaker():
		return whyNoSpeaker(node)
	case l.Refusal != nil && l.Refusal.Reason == ReservedAddress:
		return l.Refusal.Detail
	}
	if _, unmet := r.score(node); unmet != allMet {
		return outOfLayer2(node, unmet, r.ads)
	}
	if !r.lead.servedOn(node.Name) {
		return whyNoEndpoint(r.holders)
	}
	return ""
}

// behind words the criterion by which a candidate loses to the best. It is empty if there is none.
func (r *ranking) behind(node string) string {
	i, best := slices.IndexFunc(r.scored, func(s *scoredNode) bool { return s.node == node }), r.best()
	if i < 0 || best == nil {
		return ""
	}
	if order, by := compareTier(r.scored[i], best); order > 0 {
		return by.explain(r.scored[i], best)
	}
	return ""
}

// ExplainBGP says what BGP makes of each advertisement and each node.
func (c *Cluster) ExplainBGP(addr netip.Addr, holders []Holder) Explanation {
	explanation := Explanation{Out: map[string]string{}}
	pool := c.Config.AnnouncingPool(addr)
	if pool == nil {
		return explanation
	}
	ads := bgpAdvertisements(pool, holders)
	for i := range pool.BGP {
		explanation.note(pool.BGP[i].Name, slices.Contains(ads, &pool.BGP[i]))
	}
	if len(ads) == 0 {
		return explanation
	}
	serves, _ := c.servers(addr, ads, holders, "")
	for _, node := range c.Nodes {
		if !node.HasRunningSpeaker() {
			explanation.Out[node.Name] = whyNoSpeaker(node)
		} else if o := c.offer(node, addr, ads, holders, serves); len(o.routes) == 0 {
			explanation.Out[node.Name] = outOfBGP(node, o, addr, ads, holders)
		}
	}
	return explanation
}

func (e *Explanation) note(advertisement string, applies bool) {
	if applies {
		e.Advertisements = append(e.Advertisements, advertisement)
	} else {
		e.PassedOver = append(e.PassedOver, advertisement)
	}
}

func outOfLayer2(node *view.Node, unmet requirement, ads []config.L2Advertisement) string {
	switch unmet {
	case needSelected:
		return fmt.Sprintf("the nodeSelectors of %s do not match it", adNames(ads))
	case needEligible:
		return whyIneligible(node)
	}
	var has []string
	for _, link := range node.Speaker.Links {
		has = append(has, link.Name)
	}
	if len(has) == 0 {
		return "it has no Ethernet interface that is up"
	}
	terms, _ := termsFor(node, ads)
	return fmt.Sprintf("it has no usable interface named %s, only %s", quoted(terms.links), quoted(has))
}

func outOfBGP(node *view.Node, o offer, addr netip.Addr, ads []*config.BGPAdvertisement, holders []Holder) string {
	switch o.unmet {
	case needSelected:
		return fmt.Sprintf("the nodeSelectors of %s do not match it", bgpAdNames(ads))
	case needEligible:
		return whyIneligible(node)
	case needPeer:
		return fmt.Sprintf("no BGPPeer that %s sends to selects it", bgpAdNames(ads))
	case needFamily:
		return fmt.Sprintf("none of its sessions takes %s routes", view.FamilyOf(addr))
	case needEndpoint:
		return whyNoEndpoint(holders)
	case needUncordoned:
		return "the node is cordoned"
	}
	return o.clash.Detail
}

func whyNoSpeaker(node *view.Node) string {
	if node.Speaker == nil {
		return "no speaker has run on it"
	}
	return "its speaker is not running"
}

func whyIneligible(node *view.Node) string {
	if node.NetworkUnavailable {
		return "it has the condition NetworkUnavailable"
	}
	return "it has the label " + ExcludeLabel
}

func whyNoEndpoint(holders []Holder) string {
	if slices.ContainsFunc(holders, func(h Holder) bool { return h.Endpoints.Best != view.NoEndpoint }) {
		return "externalTrafficPolicy is Local, and it has no ready endpoint"
	}
	if slices.ContainsFunc(holders, func(h Holder) bool { return h.Endpoints.OtherTypes }) {
		return "the Service has no ready endpoint of the address's family"
	}
	return "the Service has no ready endpoint"
}
