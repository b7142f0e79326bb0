package placement

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Cordoned is what an Explanation says of a node that is behind for that reason.
const Cordoned = "the node is cordoned"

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
	verdict := c.Layer2(addr, holders)
	if !verdict.Advertised {
		return explanation
	}
	for _, node := range c.Nodes {
		switch {
		case verdict.Carrier == node.Name:
		case verdict.Carrier != "":
			explanation.Out[node.Name] = fmt.Sprintf("the address is node %q's own", verdict.Carrier)
		case !node.HasRunningSpeaker():
			explanation.Out[node.Name] = whyNoSpeaker(node)
		case verdict.Refusal != nil && verdict.Refusal.Reason == ReservedAddress:
			explanation.Out[node.Name] = verdict.Refusal.Detail
		default:
			if _, unmet := c.scoreNode(node, addr, ads, holders); unmet != allMet {
				explanation.Out[node.Name] = outOfLayer2(node, unmet, ads, holders)
			}
		}
	}
	scores := map[string]scoredNode{}
	scored, _ := c.score(addr, ads, holders)
	for _, s := range scored {
		scores[s.node] = s
	}
	for _, candidate := range verdict.Candidates {
		if best := verdict.Candidates[0]; candidate.Tier > best.Tier {
			explanation.Behind[candidate.Node] = behind(scores[candidate.Node], scores[best.Node])
		}
	}
	return explanation
}

// WhyBehind says why a node is no candidate for an address, or not in the best tier. It is empty if it is.
func (c *Cluster) WhyBehind(addr netip.Addr, holders []Holder, node string) string {
	explanation := c.ExplainLayer2(addr, holders)
	return cmp.Or(explanation.Out[node], explanation.Behind[node])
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
	for _, node := range c.Nodes {
		if !node.HasRunningSpeaker() {
			explanation.Out[node.Name] = whyNoSpeaker(node)
		} else if o := c.offer(node, addr, ads, holders); len(o.routes) == 0 {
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

func outOfLayer2(node *view.Node, unmet requirement, ads []config.L2Advertisement, holders []Holder) string {
	switch unmet {
	case needSelected:
		return fmt.Sprintf("the nodeSelectors of %s do not match it", adNames(ads))
	case needEligible:
		return whyIneligible(node)
	case needEndpoint:
		return whyNoEndpoint(holders)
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

// behind names the first of compareTier's criteria by which a node loses to the best.
func behind(s, best scoredNode) string {
	switch {
	case s.fault != nil && best.fault == nil:
		return s.fault.Detail
	case s.ready != best.ready:
		return "the node is not Ready"
	case s.health != best.health:
		return "its endpoints are terminating"
	case s.onSubnet != best.onSubnet:
		return "its link is not on the address's subnet"
	case len(s.further) != len(best.further):
		return "it reaches fewer of the networks on which the address is answered"
	case s.weight != best.weight:
		return fmt.Sprintf("its preferredNodeSelectors weight is %d, against %d", s.weight, best.weight)
	case s.cordoned != best.cordoned:
		return Cordoned
	}
	return fmt.Sprintf("a move to node %q was asked for, by the annotation %s", best.node, v1alpha1.MoveAnnotation)
}
