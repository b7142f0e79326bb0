package migrate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The ways in which Fairlead would announce an address otherwise than MetalLB does.
const (
	goesDark     reason.Reason = "GoesDark"
	addressMoves reason.Reason = "AddressMoves"
	routesDiffer reason.Reason = "RoutesDiffer"
)

// mostNamed bounds the lists in a message.
const mostNamed = 4

// announcement is how one load balancer announces one address of a Service.
type announcement struct {
	// answering is MetalLB's one node for layer 2, or the nodes among which Fairlead keeps an address where it is.
	answering []string
	// routes each read "PREFIX from NODE to PEER", and are sorted.
	routes []string
	// whyNotL2 and whyNotBGP are placement's refusals.
	whyNotL2, whyNotBGP *reason.Why
}

func (a announcement) serves() bool { return len(a.answering)+len(a.routes) > 0 }

func (a announcement) String() string {
	parts := slices.Clone(a.routes)
	if len(a.answering) > 0 {
		parts = slices.Insert(parts, 0, "layer 2 from "+strings.Join(a.answering, " "))
	}
	return cmp.Or(strings.Join(parts, ", "), "not announced")
}

// forecast compares the two load balancers on each address. It reports the differences, and keeps MetalLB's side for
// the backup and for the check afterwards.
func (m *Migration) forecast(ctx context.Context, metalLB behaviour) error {
	s, err := m.takeSurvey(ctx)
	if err != nil {
		return err
	}
	theirConfig := config.Config{
		Pools: m.loaded.Pools, Retired: m.loaded.Retired, Peers: slices.Clone(m.loaded.Peers), Leases: m.loaded.Leases,
	}
	for i := range theirConfig.Peers {
		peer := &theirConfig.Peers[i]
		peer.DualStack = peer.DualStack || metalLB.bothFamilies && !m.hasDisableMP(peer.Name)
	}
	theirs := s.cluster(&theirConfig, metalLB)
	ours := s.cluster(m.loaded, behaviour{ignoresExcludeLabel: metalLB.ignoresExcludeLabel})
	m.served, m.goingDark = map[string]bool{}, map[string]bool{}
	for _, key := range slices.SortedFunc(maps.Keys(s.services), view.Key.Compare) {
		service, name := s.services[key], key.String()
		for _, addr := range service.Addresses {
			holder := s.holder(service, view.FamilyOf(addr))
			before, after := s.byMetalLB(theirs, addr, holder), byFairlead(ours, addr, holder)
			m.announcements = fmt.Appendf(m.announcements, "%s %s: %s\n", name, addr, before)
			m.served[name] = m.served[name] || before.serves()
			m.compare(name, addr, before, after)
		}
	}
	return nil
}

func byFairlead(c *placement.Cluster, addr netip.Addr, holder placement.Holder) announcement {
	holders := []placement.Holder{holder}
	l2 := c.Layer2(addr, holders)
	a := announcement{
		routes: routesOf(c, addr, holder, true), whyNotL2: l2.Refusal, whyNotBGP: c.BGP(addr, holders).Refusal,
	}
	for _, candidate := range l2.Candidates {
		if candidate.Tier == l2.Candidates[0].Tier {
			a.answering = append(a.answering, candidate.Node)
		}
	}
	return a
}

// byMetalLB takes MetalLB's own reports where it has written any, and otherwise applies its rules.
func (s survey) byMetalLB(c *placement.Cluster, addr netip.Addr, holder placement.Holder) announcement {
	key := holder.Service.Key
	a := announcement{answering: s.answering[key], routes: routesOf(c, addr, holder, false)}
	if holder.Endpoints.Best == view.NoEndpoint {
		// MetalLB announces it if the other family has an endpoint, but kube-proxy has nowhere to send its traffic.
		return announcement{}
	}
	if candidates := c.Layer2(addr, []placement.Holder{holder}).Candidates; len(a.answering) == 0 && candidates != nil {
		hash := func(c placement.Candidate) []byte {
			sum := sha256.Sum256([]byte(c.Node + "#" + holder.Service.Addresses[0].String()))
			return sum[:]
		}
		lowest := slices.MinFunc(candidates,
			func(a, b placement.Candidate) int { return bytes.Compare(hash(a), hash(b)) })
		a.answering = []string{lowest.Node}
	}
	// A report is for a whole Service, so it tells of an address only if that is the one.
	if len(a.routes) == 0 && len(holder.Service.Addresses) == 1 {
		for _, node := range slices.Sorted(slices.Values(s.advertising[key])) {
			a.routes = append(a.routes, fmt.Sprintf("%s from %s to its peers", addr, node))
		}
	}
	return a
}

// routesOf leaves out, unless asked, the host routes that only Fairlead adds under an aggregate.
func routesOf(c *placement.Cluster, addr netip.Addr, holder placement.Holder, addedHostRoutes bool) (routes []string) {
	for _, node := range c.Nodes {
		for _, route := range c.Routes(node.Name, addr, []placement.Holder{holder}) {
			length := route.Advertisement.AggregationLength
			if addr.Is6() {
				length = route.Advertisement.AggregationLengthV6
			}
			if addedHostRoutes || route.Prefix.Bits() == length {
				routes = append(routes, fmt.Sprintf("%s from %s to %s", route.Prefix, node.Name, route.Peer))
			}
		}
	}
	slices.Sort(routes)
	return slices.Compact(routes)
}

func (m *Migration) compare(service string, addr netip.Addr, before, after announcement) {
	dark := func(how string, why *reason.Why) {
		why = cmp.Or(why, &reason.Why{Detail: "no node qualifies"})
		m.goingDark[service] = true
		m.refuseLoss("Service", service, goesDark,
			fmt.Sprintf("%s has %s, and would lose that: %s", addr, how, why.Detail), why.Fix)
	}
	switch {
	case len(before.answering) == 0:
	case len(after.answering) == 0:
		dark("an answer on layer 2 from node "+before.answering[0], after.whyNotL2)
	case !slices.Contains(after.answering, before.answering[0]):
		m.report(config.Warning, "Service", service, addressMoves,
			fmt.Sprintf("%s will move from node %s to one that Fairlead ranks higher: %s",
				addr, before.answering[0], reason.List(after.answering, mostNamed)),
			"migrate when its connections may break")
	}
	lost, gained := without(before.routes, after.routes), without(after.routes, before.routes)
	switch {
	case len(before.routes) > 0 && len(after.routes) == 0:
		dark("the routes "+reason.List(before.routes, mostNamed), after.whyNotBGP)
	case len(lost)+len(gained) > 0:
		m.report(config.Warning, "Service", service, routesDiffer,
			fmt.Sprintf("of the routes for %s, these will go: %s. These will be new: %s", addr,
				cmp.Or(reason.List(lost, mostNamed), "none"), cmp.Or(reason.List(gained, mostNamed), "none")),
			"check that the routers' filters accept that")
	}
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(others, s) })
}
