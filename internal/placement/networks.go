package placement

import (
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// furtherLinks returns the links on which a node would answer besides its main one, each on a network of its own. They
// are those that the advertisements name or, where nothing tells which network the address is on, all. Links that look
// like one network by their subnets count once; the speaker tells the others apart on the wire.
func (c *Cluster) furtherLinks(node *view.Node, main view.Link, addr netip.Addr, t terms) []string {
	if len(node.Speaker.Links) < 2 {
		return nil
	}
	everywhere := t.anyLink && !slices.ContainsFunc(c.subnets, func(p netip.Prefix) bool { return p.Contains(addr) })
	var names []string
	chosen := []view.Link{main}
	for _, link := range node.Speaker.Links {
		sameNetwork := func(other view.Link) bool { return other.Name == link.Name || other.SharesSubnet(link) }
		if (everywhere || slices.Contains(t.links, link.Name)) && !link.NoCarrier &&
			!slices.ContainsFunc(chosen, sameNetwork) {
			names, chosen = append(names, link.Name), append(chosen, link)
		}
	}
	return names
}

// subnetsOf returns the distinct subnets of the speakers' links.
func subnetsOf(nodes []*view.Node) []netip.Prefix {
	var subnets []netip.Prefix
	for _, node := range nodes {
		if node.Speaker == nil {
			continue
		}
		for _, link := range node.Speaker.Links {
			for _, prefix := range link.Addresses {
				if !prefix.IsSingleIP() && !slices.Contains(subnets, prefix.Masked()) {
					subnets = append(subnets, prefix.Masked())
				}
			}
		}
	}
	return subnets
}

func furtherLinksByNode(scored []*scoredNode) map[string][]string {
	var byNode map[string][]string
	for _, s := range scored {
		if len(s.further) == 0 {
			continue
		}
		if byNode == nil {
			byNode = map[string][]string{}
		}
		byNode[s.node] = s.further
	}
	return byNode
}
