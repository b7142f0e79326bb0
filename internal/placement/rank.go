package placement

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Cordoned is what is said of a node that is behind for that reason.
const Cordoned = "the node is cordoned"

// criterion is one way in which a candidate for a layer 2 address can be better than another.
type criterion struct {
	// compare is negative if the first is the better.
	compare func(a, b *scoredNode) int
	// explain says why a node loses to the best by this criterion.
	explain func(s, best *scoredNode) string
}

// criteria are what ranking and its explanation both walk, in order.
var criteria = []criterion{
	{
		func(a, b *scoredNode) int { return trueFirst(a.fault == nil, b.fault == nil) },
		func(s, _ *scoredNode) string { return s.fault.Detail },
	},
	{func(a, b *scoredNode) int { return trueFirst(a.ready, b.ready) }, says("the node is not Ready")},
	{func(a, b *scoredNode) int { return cmp.Compare(b.health, a.health) }, says("its endpoints are terminating")},
	{
		func(a, b *scoredNode) int { return trueFirst(a.onSubnet, b.onSubnet) },
		says("its link is not on the address's subnet"),
	},
	{
		func(a, b *scoredNode) int { return cmp.Compare(len(b.further), len(a.further)) },
		says("it reaches fewer of the networks on which the address is answered"),
	},
	{
		func(a, b *scoredNode) int { return slices.Compare(b.sharers, a.sharers) },
		says("a Local Service that shares the address has no ready endpoint on it"),
	},
	{
		func(a, b *scoredNode) int { return cmp.Compare(b.weight, a.weight) },
		func(s, best *scoredNode) string {
			return fmt.Sprintf("its preferredNodeSelectors weight is %d, against %d", s.weight, best.weight)
		},
	},
	{func(a, b *scoredNode) int { return trueFirst(!a.cordoned, !b.cordoned) }, says(Cordoned)},
	{
		func(a, b *scoredNode) int { return trueFirst(a.requested, b.requested) },
		func(_, best *scoredNode) string {
			return fmt.Sprintf("a move to node %q was asked for, by the annotation %s",
				best.node, v1alpha1.MoveAnnotation)
		},
	},
}

func says(text string) func(_, _ *scoredNode) string {
	return func(_, _ *scoredNode) string { return text }
}

// compareTier returns how two nodes compare, and the criterion that decides it, or nil if they are equal.
func compareTier(a, b *scoredNode) (int, *criterion) {
	for i := range criteria {
		if order := criteria[i].compare(a, b); order != 0 {
			return order, &criteria[i]
		}
	}
	return 0, nil
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// scoredNode is what the criteria know of a node.
type scoredNode struct {
	node, link string
	further    []string
	live       bool
	// fault is nil unless the node is known not to serve its addresses.
	fault *reason.Why
	ready bool
	// health is that of the leading holder's endpoints on the node, and sharers that of each other Local holder's.
	health   view.Health
	sharers  []view.Health
	onSubnet bool
	weight   int
	// cordoned is true if the node is, and every candidate has hand-over, so that leaving it breaks no connection.
	cordoned bool
	// requested is true if a command is moving the address to the node.
	requested bool
}

// ranking is one run of the criteria for an address.
type ranking struct {
	cluster *Cluster
	addr    netip.Addr
	ads     []config.L2Advertisement
	holders []Holder
	precedence
	// scored are the nodes that meet every requirement, best first.
	scored []*scoredNode
	// furthest is the last requirement that any node with a running speaker failed.
	furthest requirement
}

// rank scores and orders the nodes.
func (r *ranking) rank() {
	c := r.cluster
	scores, names := make([]scoredNode, 0, len(c.Nodes)), make([]string, 0, len(c.Nodes))
	for _, node := range c.Nodes {
		if node.Speaker == nil {
			continue
		}
		if s, unmet := r.score(node); unmet == allMet {
			scores, names = append(scores, s), append(names, node.Name)
		} else if node.HasRunningSpeaker() {
			r.furthest = max(r.furthest, unmet)
		}
	}
	r.precedence = precedenceOf(r.addr, r.holders, names)
	for i := range scores {
		s := &scores[i]
		if s.health = r.lead.healthOn(s.node); s.health != view.NoEndpoint {
			for _, h := range r.others {
				s.sharers = append(s.sharers, h.healthOn(s.node))
			}
			r.scored = append(r.scored, s)
		} else if s.live {
			r.furthest = needEndpoint
		}
	}
	r.applyRequests()
	slices.SortStableFunc(r.scored, func(a, b *scoredNode) int {
		order, _ := compareTier(a, b)
		return order
	})
}

// score grades a node that has a Speaker object, or returns the first requirement that it fails, endpoints aside.
func (r *ranking) score(node *view.Node) (scoredNode, requirement) {
	terms, selected := termsFor(node, r.ads)
	link, linked := chooseLink(node.Speaker.Links, r.addr, terms)
	switch {
	case !selected:
		return scoredNode{}, needSelected
	case !r.cluster.Eligible(node):
		return scoredNode{}, needEligible
	case !linked:
		return scoredNode{}, needLink
	}
	return scoredNode{
		node: node.Name, link: link.Name, live: node.HasRunningSpeaker(), ready: node.Ready,
		onSubnet: onSubnet(link, r.addr), weight: terms.weight, fault: r.fault(node.Name),
		further: r.cluster.furtherLinks(node, link, r.addr, terms),
	}, allMet
}

// fault counts one of the first holder's other address too, so that a Service's addresses stay on one node.
func (r *ranking) fault(node string) *reason.Why {
	if why := r.cluster.Fault(node, r.addr); why != nil || len(r.holders) == 0 {
		return why
	}
	return r.cluster.Fault(node, r.holders[0].Service.Addresses...)
}

// applyRequests adds the operator's requests to move an address: a cordon, and the commands move and rebalance. They
// decide only between nodes that are otherwise equal.
func (r *ranking) applyRequests() {
	nodes := r.cluster.byName
	harmless := func(leaving *view.Node) bool {
		return !slices.ContainsFunc(r.scored, func(s *scoredNode) bool {
			return s.live && !view.HandsOver(leaving, nodes[s.node])
		})
	}
	moveTo := ""
	for _, h := range r.holders {
		moveTo = cmp.Or(moveTo, h.Service.MoveTo)
	}
	for _, s := range r.scored {
		s.cordoned, s.requested = nodes[s.node].Cordoned && harmless(nodes[s.node]), s.node == moveTo
	}
}

// best returns the best node whose speaker runs, or nil.
func (r *ranking) best() *scoredNode {
	if i := slices.IndexFunc(r.scored, func(s *scoredNode) bool { return s.live }); i >= 0 {
		return r.scored[i]
	}
	return nil
}

func (r *ranking) tiers() (live, lapsed []Candidate) {
	tier := 0
	for i, s := range r.scored {
		if order, _ := compareTier(r.scored[max(i-1, 0)], s); order != 0 {
			tier++
		}
		candidate := Candidate{Node: s.node, Link: s.link, Tier: tier}
		if s.live {
			live = append(live, candidate)
		} else {
			lapsed = append(lapsed, candidate)
		}
	}
	return live, lapsed
}
