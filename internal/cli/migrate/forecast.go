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

// source is how it is known which node answers for an address.
type source string

const (
	byRule   source = "presumed"
	byReport source = "as MetalLB reports"
	byWire   source = "heard"
)

// route is what one node sends to one peer. peer is empty if only MetalLB's report tells of the route.
type route struct {
	prefix     netip.Prefix
	node, peer string
}

func (r route) String() string {
	return fmt.Sprintf("%s from %s to %s", r.prefix, r.node, cmp.Or(r.peer, "its peers"))
}

// announcement is how one load balancer announces one address of a Service.
type announcement struct {
	// answering is MetalLB's one node for layer 2, or the nodes among which Fairlead keeps an address where it is.
	answering []string
	source    source
	routes    []route
	// whyNotL2 and whyNotBGP are placement's refusals.
	whyNotL2, whyNotBGP *reason.Why
}

func (a announcement) serves() bool { return len(a.answering)+len(a.routes) > 0 }

func (a announcement) String() string {
	parts := texts(a.routes)
	if len(a.answering) > 0 {
		parts = slices.Insert(parts, 0, fmt.Sprintf("layer 2 from %s (%s)", strings.Join(a.answering, " "), a.source))
	}
	return cmp.Or(strings.Join(parts, ", "), "not announced")
}

// served is how MetalLB announces one address of a Service.
type served struct {
	service view.Key
	addr    netip.Addr
	announcement
}

// forecast compares the two load balancers on each address. It reports the differences, and keeps MetalLB's side for
// the backup and for the check afterwards.
func (m *Migration) forecast(ctx context.Context) error {
	s, err := m.takeSurvey(ctx)
	if err != nil {
		return err
	}
	if err := m.addReports(ctx, &s); err != nil {
		return err
	}
	theirConfig := config.Config{
		Pools: m.loaded.Pools, Retired: m.loaded.Retired, Peers: slices.Clone(m.loaded.Peers), Leases: m.loaded.Leases,
	}
	for i := range theirConfig.Peers {
		peer := &theirConfig.Peers[i]
		peer.DualStack = peer.DualStack || m.behaviour.bothFamilies && !m.hasDisableMP(peer.Name)
	}
	theirs := s.cluster(&theirConfig, m.behaviour)
	ours := s.cluster(m.loaded, behaviour{ignoresExcludeLabel: m.behaviour.ignoresExcludeLabel})
	heard := m.observed.answering()
	m.before, m.goingDark = nil, map[string]bool{}
	for _, key := range slices.SortedFunc(maps.Keys(s.services), view.Key.Compare) {
		service := s.services[key]
		for _, addr := range service.Addresses {
			holder := s.holder(service, view.FamilyOf(addr))
			before, after := s.byMetalLB(theirs, addr, holder, heard[addr]), byFairlead(ours, addr, holder)
			before.routes, after.routes = m.onOpenSessions(before.routes), m.onOpenSessions(after.routes)
			m.before = append(m.before, served{key, addr, before})
			m.compare(key.String(), addr, before, after)
		}
	}
	return nil
}

// announcements says, for the backup, how MetalLB announces each address.
func (m *Migration) announcements() (text []byte) {
	for _, was := range m.before {
		text = fmt.Appendf(text, "%s %s: %s\n", was.service, was.addr, was.announcement)
	}
	return text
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

// byMetalLB takes the nodes that were heard to answer, else MetalLB's own reports, and otherwise applies its rules.
func (s survey) byMetalLB(
	c *placement.Cluster, addr netip.Addr, holder placement.Holder, heard []string,
) announcement {
	key := holder.Service.Key
	a := announcement{answering: s.answering[key], source: byReport, routes: routesOf(c, addr, holder, false)}
	if len(heard) > 0 {
		a.answering, a.source = heard, byWire
	}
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
		a.answering, a.source = []string{lowest.Node}, byRule
	}
	// A report is for a whole Service, so it tells of an address only if that is the one.
	if len(a.routes) == 0 && len(holder.Service.Addresses) == 1 {
		for _, node := range slices.Sorted(slices.Values(s.advertising[key])) {
			a.routes = append(a.routes, route{prefix: netip.PrefixFrom(addr, addr.BitLen()), node: node})
		}
	}
	return a
}

// routesOf leaves out, unless asked, the host routes that only Fairlead adds under an aggregate.
func routesOf(c *placement.Cluster, addr netip.Addr, holder placement.Holder, addedHostRoutes bool) (routes []route) {
	for _, node := range c.Nodes {
		for _, sent := range c.Routes(node.Name, addr, []placement.Holder{holder}) {
			length := sent.Advertisement.AggregationLength
			if addr.Is6() {
				length = sent.Advertisement.AggregationLengthV6
			}
			r := route{sent.Prefix, node.Name, sent.Peer}
			if (addedHostRoutes || sent.Prefix.Bits() == length) && !slices.Contains(routes, r) {
				routes = append(routes, r)
			}
		}
	}
	return routes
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
	lost, gained := texts(without(before.routes, after.routes)), texts(without(after.routes, before.routes))
	switch unrouted := m.leftWithoutRoute(before.routes, after.routes); {
	case len(before.routes) > 0 && len(after.routes) == 0:
		dark("the routes "+reason.List(lost, mostNamed), after.whyNotBGP)
	case len(unrouted) > 0:
		m.refuseLoss("Service", service, goesDark,
			fmt.Sprintf("%s has the routes %s, and no other node would send that router one",
				addr, reason.List(texts(unrouted), mostNamed)),
			"have the BGPPeer select a node that may announce, too")
	case len(lost)+len(gained) > 0:
		m.report(config.Warning, "Service", service, routesDiffer,
			fmt.Sprintf("of the routes for %s, these will go: %s. These will be new: %s", addr,
				cmp.Or(reason.List(lost, mostNamed), "none"), cmp.Or(reason.List(gained, mostNamed), "none")),
			"check that the routers' filters accept that")
	}
}

// leftWithoutRoute returns the routes whose router will have none in their place. Several BGPPeers can name one router.
func (m *Migration) leftWithoutRoute(before, after []route) []route {
	routers := map[string]netip.Addr{}
	for _, peer := range m.loaded.Peers {
		routers[peer.Name] = peer.Address
	}
	return slices.DeleteFunc(slices.Clone(before), func(old route) bool {
		sameRouter := func(r route) bool { return routers[r.peer] == routers[old.peer] }
		return old.peer == "" || slices.ContainsFunc(after, sameRouter)
	})
}

func without[T comparable](list, others []T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return slices.Contains(others, item) })
}

func texts[T fmt.Stringer](values []T) (all []string) {
	for _, value := range values {
		all = append(all, value.String())
	}
	return all
}
