package subnet

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// maxNamed is how many nodes one message names.
const maxNamed = 3

// report is what one node's speaker says, or last said, of the links that a pool is on.
type report struct {
	node *view.Node
	// usable and deprecated are the subnets of the family in question, and all those of both families.
	usable, deprecated, all []netip.Prefix
}

func (r report) has(prefix netip.Prefix) bool { return slices.Contains(r.usable, prefix) }

// survey is the reports of the nodes that have a subnet of a family on a pool's links, by the nodes' names.
type survey struct {
	family view.Family
	// up are the nodes whose speaker runs and whose link has a carrier.
	up, down []report
	// anyUp is true if some speaker runs, with such a subnet or not.
	anyUp bool
}

func surveyOf(pool *config.Pool, family view.Family, nodes map[string]*view.Node) survey {
	s := survey{family: family}
	for _, node := range announcers(nodes) {
		r, up := report{node: node}, node.HasRunningSpeaker()
		s.anyUp = s.anyUp || up
		for _, link := range node.Speaker.Links {
			if carries(pool, node, link) {
				r.add(link, family)
				up = up && !link.NoCarrier
			}
		}
		switch {
		case len(r.usable)+len(r.deprecated) == 0:
		case up:
			s.up = append(s.up, r)
		default:
			s.down = append(s.down, r)
		}
	}
	return s
}

// announcers returns the nodes that have a Speaker, by name. As in placement, the label that excludes a node from load
// balancers counts only if some node is left.
func announcers(nodes map[string]*view.Node) []*view.Node {
	var all, included []*view.Node
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		if node.Speaker == nil {
			continue
		}
		all = append(all, node)
		if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; !excluded || node.Speaker.IgnoresExcludeLabel {
			included = append(included, node)
		}
	}
	if len(included) == 0 {
		return all
	}
	return included
}

// carries reports whether a link is one that the pool's L2Advertisements name or, if they name none for the node, the
// one with the Node's address.
func carries(pool *config.Pool, node *view.Node, link view.Link) bool {
	selected := len(pool.L2) == 0
	var named []string
	for _, ad := range pool.L2 {
		if ad.NodeSelectors.Matches(node.Labels) {
			selected, named = true, append(named, ad.Interfaces...)
		}
	}
	if len(named) > 0 {
		return slices.Contains(named, link.Name)
	}
	return selected && slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool {
		return slices.Contains(node.Addresses, own.Addr())
	})
}

func (r *report) add(link view.Link, family view.Family) {
	for _, own := range link.Addresses {
		// A /32 or /128, such as kube-vip's address or one from DHCPv6, says nothing about the subnet.
		if own.IsSingleIP() || !own.Addr().IsGlobalUnicast() {
			continue
		}
		subnet := own.Masked()
		r.all = append(r.all, subnet)
		switch {
		case view.FamilyOf(own.Addr()) != family:
		case slices.Contains(link.Deprecated, own.Addr()):
			r.deprecated = append(r.deprecated, subnet)
		case !r.has(subnet):
			r.usable = append(r.usable, subnet)
		}
	}
}

// decide returns the prefix that a pool is to have in place of its current one, and why if it is none or is in doubt.
func (s survey) decide(old config.Subnet) (netip.Prefix, reason.Why) {
	current, best := old.Prefix, s.best(old.Prefix)
	// Nodes that disagreed do not come to agree by going down.
	disagreed := current.IsValid() && old.Problem.Reason == config.AmbiguousSubnet
	switch {
	case len(s.up) == 0 && (current.IsValid() || !s.anyUp):
		return current, old.Problem
	case len(s.up) == 0:
		return current, s.noSubnet("no node has an %s subnet on the pool's link")
	case !slices.ContainsFunc(s.up, func(r report) bool { return len(r.usable) > 0 }):
		return netip.Prefix{}, s.noSubnet("every %s prefix on the pool's link is deprecated")
	case len(best) != 1:
		return current, s.ambiguous()
	case disagreed && best[0] == current && slices.ContainsFunc(s.down, func(r report) bool { return !r.has(current) }):
		return current, old.Problem
	case !current.IsValid() || best[0] == current:
		return best[0], reason.Why{}
	}

	next := best[0]
	if slices.ContainsFunc(s.up, func(r report) bool { return r.has(current) }) && !isBetter(next, current) {
		return current, s.ambiguous()
	}
	for _, absent := range s.down {
		if absent.has(current) && !s.showsChange(absent, current, next, disagreed) {
			return current, reason.Why{
				Reason: config.AmbiguousSubnet,
				Detail: fmt.Sprintf("the nodes that are up have %s, and node %q is down", next, absent.node.Name),
				Fix:    "start that node, or delete its Node if it has gone for good",
			}
		}
	}
	return next, reason.Why{}
}

// best returns the subnets that every node that is up has, narrowed as far as there is reason to: to the global ones,
// then to the current one, then to the one with a Node's address.
func (s survey) best(current netip.Prefix) []netip.Prefix {
	if len(s.up) == 0 {
		return nil
	}
	shared := slices.DeleteFunc(slices.Clone(s.up[0].usable), func(prefix netip.Prefix) bool {
		return slices.ContainsFunc(s.up, func(r report) bool { return !r.has(prefix) })
	})
	for _, preferred := range []func(netip.Prefix) bool{
		func(prefix netip.Prefix) bool { return !isUniqueLocal(prefix) },
		func(prefix netip.Prefix) bool { return prefix == current },
		func(prefix netip.Prefix) bool { return slices.ContainsFunc(s.up[0].node.Addresses, prefix.Contains) },
	} {
		if slices.ContainsFunc(shared, preferred) {
			shared = slices.DeleteFunc(shared, func(prefix netip.Prefix) bool { return !preferred(prefix) })
		}
	}
	return shared
}

// showsChange reports whether the network itself has moved from one prefix to the next. Otherwise the nodes that are up
// may agree only because the absent one, which differed from them, is down.
func (s survey) showsChange(absent report, current, next netip.Prefix, disagreed bool) bool {
	return slices.ContainsFunc(s.up, func(r report) bool {
		if r.has(current) {
			return absent.has(next) // The next prefix is merely the better one, so every node must have it.
		}
		sameLAN := slices.ContainsFunc(r.all, func(p netip.Prefix) bool { return slices.Contains(absent.all, p) })
		return slices.Contains(r.deprecated, current) || sameLAN && !absent.has(next) && !disagreed
	})
}

func isUniqueLocal(prefix netip.Prefix) bool { return prefix.Addr().Is6() && prefix.Addr().IsPrivate() }

func isBetter(a, b netip.Prefix) bool { return !isUniqueLocal(a) && isUniqueLocal(b) }

func (s survey) noSubnet(detail string) reason.Why {
	return reason.Why{
		Reason: config.NoSubnet,
		Detail: fmt.Sprintf(detail, s.family),
		Fix: "give the nodes addresses in one, name another link in the L2Advertisement's interfaces, or remove " +
			"the entry",
	}
}

// ambiguous names one node for each different list of subnets.
func (s survey) ambiguous() reason.Why {
	var lists, examples []string
	for _, r := range s.up {
		list := strings.Trim(fmt.Sprint(slices.SortedFunc(slices.Values(r.usable), netip.Prefix.Compare)), "[]")
		if list = strings.ReplaceAll(list, " ", " and "); list == "" {
			list = "none"
		}
		if !slices.Contains(lists, list) && len(lists) < maxNamed {
			lists, examples = append(lists, list), append(examples, fmt.Sprintf("node %q has %s", r.node.Name, list))
		}
	}
	return reason.Why{
		Reason: config.AmbiguousSubnet,
		Detail: fmt.Sprintf("the nodes are not on exactly one %s subnet: %s", s.family, strings.Join(examples, ", ")),
		Fix: "select one with the nodeSelectors or interfaces of the pool's L2Advertisement, or write the " +
			"addresses out",
	}
}
