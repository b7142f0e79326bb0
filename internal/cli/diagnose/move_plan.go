package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Moves are what the commands move and rebalance plan, or have done.
type Moves struct {
	DryRun bool   `json:"dryRun"`
	Moves  []Move `json:"moves"`
}

// Move takes addresses from one node to another. They are those of Services that are linked by sharing.
type Move struct {
	Services  []string     `json:"services"`
	Addresses []netip.Addr `json:"addresses"`
	From      string       `json:"from"`
	To        string       `json:"to"`
	// BreaksConnections is true if hand-over does not work between From and To.
	BreaksConnections bool `json:"breaksConnections"`
	// Done is true if To was seen to answer for all the addresses.
	Done bool `json:"done"`
	// Keys are the Services.
	Keys []view.Key `json:"-"`
}

// group is a placement.Group with its members.
type group struct {
	placement.Group
	keys      []view.Key
	addresses []netip.Addr
}

// groups returns every group that a node answers for on layer 2.
func (s *Snapshot) groups() (groups []group, plain []placement.Group) {
	seen := map[view.Key]bool{}
	for _, v := range s.verdicts {
		if key := v.Record.Key; !seen[key] && !v.Record.Foreign {
			if g := s.groupOf(key, seen); g.Owner != "" {
				groups, plain = append(groups, g), append(plain, g.Group)
			}
		}
	}
	return groups, plain
}

// groupOf collects the Services that a Service is linked to, and marks them as seen.
func (s *Snapshot) groupOf(first view.Key, seen map[view.Key]bool) group {
	g := group{keys: []view.Key{first}}
	seen[first] = true
	for i := 0; i < len(g.keys); i++ {
		for _, addr := range s.allocator.Assignment(g.keys[i]).Addresses {
			owner, answered := s.evaluator.Owner(g.keys[i], addr)
			if !answered || slices.Contains(g.addresses, addr) {
				continue
			}
			best := s.bestNodes(addr)
			if g.Size > 0 {
				best = slices.DeleteFunc(best, func(node string) bool { return !slices.Contains(g.Nodes, node) })
			}
			g.Owner, g.Nodes, g.Size = cmp.Or(g.Owner, owner.Node), best, g.Size+1
			g.addresses = append(g.addresses, addr)
			for _, key := range s.allocator.Holders(addr) {
				if !seen[key] {
					seen[key], g.keys = true, append(g.keys, key)
				}
			}
		}
	}
	return g
}

// holdersAtRest returns an address's holders without any request to move that an interrupted command has left.
func (s *Snapshot) holdersAtRest(addr netip.Addr) []placement.Holder {
	holders := s.evaluator.Holders(addr)
	for i, h := range holders {
		service := *h.Service
		service.MoveTo, holders[i].Service = "", &service
	}
	return holders
}

// bestNodes returns the nodes in an address's best tier that can claim it now.
func (s *Snapshot) bestNodes(addr netip.Addr) []string {
	var nodes []string
	candidates := s.cluster.Layer2(addr, s.holdersAtRest(addr)).Candidates
	for _, c := range candidates {
		node := s.cluster.Node(c.Node)
		unplugged := slices.ContainsFunc(node.Speaker.Links, func(l view.Link) bool {
			return l.Name == c.Link && l.NoCarrier
		})
		if c.Tier == candidates[0].Tier && node.Lease == view.LeaseHeld && !unplugged {
			nodes = append(nodes, c.Node)
		}
	}
	return nodes
}

func (s *Snapshot) moveOf(g group, to string) Move {
	m := Move{
		Addresses: g.addresses, From: g.Owner, To: to, Keys: g.keys,
		BreaksConnections: to != g.Owner && !view.HandsOver(s.cluster.Node(g.Owner), s.cluster.Node(to)),
	}
	for _, key := range g.keys {
		m.Services = append(m.Services, key.String())
	}
	return m
}

// PlanRebalance says which moves would even out the addresses.
func (s *Snapshot) PlanRebalance() Moves {
	plan := Moves{DryRun: true, Moves: []Move{}}
	groups, plain := s.groups()
	targets := placement.Rebalance(plain)
	for _, i := range slices.Sorted(maps.Keys(targets)) {
		plan.Moves = append(plan.Moves, s.moveOf(groups[i], targets[i]))
	}
	return plan
}

// PlanMove says what would move with a Service, to a node or, if that is empty, to the one with the fewest addresses.
func (s *Snapshot) PlanMove(ctx context.Context, key view.Key, to string) (Moves, error) {
	groups, plain := s.groups()
	i := slices.IndexFunc(groups, func(g group) bool { return slices.Contains(g.keys, key) })
	if i < 0 {
		if _, err := s.get(ctx, key); err != nil {
			return Moves{}, err
		}
		return Moves{}, fmt.Errorf("no node answers for %s on layer 2, so there is nothing to move; "+
			"fairlead explain %s says how it is announced", key, key)
	}
	g := groups[i]
	switch to = cmp.Or(to, g.Emptiest(placement.Loads(plain))); {
	case to == "":
		return Moves{}, fmt.Errorf("%s has no other node that is as well placed as %s%s",
			key, g.Owner, s.whyNotElsewhere(g))
	case s.cluster.Node(to) == nil:
		return Moves{}, fmt.Errorf("there is no node %q; fairlead status lists them", to)
	case to != g.Owner && !slices.Contains(g.Nodes, to):
		return Moves{}, fmt.Errorf("%s cannot move to %s: %s; fairlead explain %s ranks the nodes",
			key, to, s.whyNotOn(g, to), key)
	}
	return Moves{DryRun: true, Moves: []Move{s.moveOf(g, to)}}, nil
}

// whyNotElsewhere gives the reasons of the first few other nodes, each after a semicolon.
func (s *Snapshot) whyNotElsewhere(g group) string {
	var reasons []string
	for _, node := range s.cluster.Nodes {
		if node.Name != g.Owner && len(reasons) < maxNamed {
			reasons = append(reasons, fmt.Sprintf("; %s: %s", node.Name, s.whyNotOn(g, node.Name)))
		}
	}
	return strings.Join(reasons, "")
}

func (s *Snapshot) whyNotOn(g group, node string) string {
	for _, addr := range g.addresses {
		where := s.cluster.Layer2(addr, s.holdersAtRest(addr))
		if where.Refusal != nil {
			return where.Refusal.Detail
		}
		if why := where.Behind(node); why != "" {
			return why
		}
	}
	if s.cluster.Node(node).Lease != view.LeaseHeld {
		return "its speaker has stopped"
	}
	return "its link has no carrier"
}

// Arrived reports whether a move's node answers for all its addresses.
func (s *Snapshot) Arrived(m Move) bool {
	elsewhere := func(addr netip.Addr) bool {
		return slices.ContainsFunc(s.allocator.Holders(addr), func(key view.Key) bool {
			owner, _ := s.evaluator.Owner(key, addr)
			// Until the old owner's report has gone, it may still be contesting the move.
			return owner.Node != m.To || slices.ContainsFunc(s.Mirror.L2Statuses(key), func(r view.L2Status) bool {
				return r.Node != m.To && slices.Contains(r.Addresses, addr)
			})
		})
	}
	return len(s.allocator.Holders(m.Addresses[0])) > 0 && !slices.ContainsFunc(m.Addresses, elsewhere)
}

// rebalanceHint is the advice for a cluster in which one node has all the addresses, and need not. Else it is empty.
func (s *Snapshot) rebalanceHint(services []Service) string {
	owners := map[string]bool{}
	for _, service := range services {
		for _, a := range service.Addresses {
			if a.Node != "" {
				owners[a.Node] = true
			}
		}
	}
	if len(owners) != 1 {
		return ""
	}
	groups, plain := s.groups()
	if len(placement.Loads(plain)) != 1 || len(placement.Rebalance(plain)) == 0 {
		return ""
	}
	return fmt.Sprintf("Node %s has all the layer 2 addresses. fairlead rebalance spreads them.", groups[0].Owner)
}
