package soak

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// anchorPrefix starts the names of the anchors, which are the Services that the churn never touches. Each has a pod on
// every node, so each must be reachable throughout.
const anchorPrefix = "anchor-"

func isAnchor(service string) bool { return strings.HasPrefix(service, anchorPrefix) }

// An anchor keeps connections open, to show which faults break them.
type anchor struct {
	*lab.Service
	pool        pool
	connections *lab.Connections
}

// anchorsOnLAN is how many of the first anchors have addresses of the pool lan, and can be tested by the speakers.
const anchorsOnLAN = 4

// addAnchors makes one for each way to be announced. The churn will strand the one in the shifting pool.
func (s *soak) addAnchors() {
	add := func(name string, p pool, options ...lab.ServiceOption) {
		service := s.Service(anchorPrefix+name, append(options, lab.FromPool(p.name))...)
		s.anchors = append(s.anchors, &anchor{Service: service, pool: p})
	}
	add("first", lan)
	add("second", lan)
	add("third", lan)
	add("local", lan, lab.Local(s.Nodes...))
	add("guarded", lan, lab.With(func(service *corev1.Service) {
		for _, client := range []*lab.Host{s.Client, s.trafficCheck.client} {
			for _, addr := range []netip.Addr{client.IPv4, client.IPv6} {
				service.Spec.LoadBalancerSourceRanges = append(service.Spec.LoadBalancerSourceRanges,
					netip.PrefixFrom(addr, addr.BitLen()).String())
			}
		}
	}))
	add("routed", routed)
	add("routed-local", routed, lab.Local(s.Nodes...))
	add("stranded", shifting)
}

func (s *soak) anchor(name string) *anchor {
	return s.anchors[slices.IndexFunc(s.anchors, func(a *anchor) bool { return a.Name == anchorPrefix+name })]
}

// expose lets the present fault break the connections that depend on a node. It must keep all others.
func (s *soak) expose(node *lab.Node) { maps.Copy(s.exposed, node.Flows()) }

// tally counts, over all faults, the open connections that outlasted one and those that did not.
type tally struct{ kept, broken int }

func (t tally) String() string {
	return fmt.Sprintf("outlasted a fault %d times, and broke with their own node %d times", t.kept, t.broken)
}

// checkConnections counts the open connections that the last fault broke, and opens new ones in their place.
func (s *soak) checkConnections(f fault) {
	for _, a := range s.anchors {
		failures, count := a.connections.Broken(), &s.onLayer2
		if a.pool.bgp {
			count = &s.byBGP
		}
		count.kept += a.connections.Count() - len(failures)
		count.broken += len(failures)
		if len(failures) == 0 {
			continue
		}
		spared := a.connections.Without(s.exposed)
		if wrongly := spared.Broken(); len(wrongly) > 0 {
			s.t.Fatalf("%v broke %d of the %d connections to %s that depended on no failed node, the first with: %v",
				f, len(wrongly), spared.Count(), a.Name, wrongly[0])
		}
		s.journal.note("%d connections to %s broke", len(failures), a.Name)
		a.connections.Close()
		a.connections = s.Client.Dial(a.Service)
	}
	clear(s.exposed)
}
