package placement

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Holder is a Service that holds an address, with its endpoints. Holders may be passed in any order.
type Holder struct {
	Service   *view.Service
	Endpoints view.Endpoints
}

// healthOn grades the endpoints to which a node can deliver the holder's traffic. Under the Local policy kube-proxy
// drops what it cannot deliver on the node itself.
func (h Holder) healthOn(node string) view.Health {
	switch {
	case h.Endpoints.Best == view.NoEndpoint:
		return view.NoEndpoint
	case h.Service.Local:
		return h.Endpoints.ByNode[node]
	}
	return view.Ready
}

func (h Holder) servedOn(node string) bool { return h.healthOn(node) != view.NoEndpoint }

// inService reports whether an address has been announced for any of its holders.
func inService(addr netip.Addr, holders []Holder) bool {
	return slices.ContainsFunc(holders, func(h Holder) bool { return h.Service.Serves(addr) })
}

// precedence says whose endpoints decide where an address is announced, so that a Service which joins an address can
// never take it from the nodes of one that had it earlier.
type precedence struct {
	// lead is the earliest holder that any of the nodes can serve. If there is none it has no endpoint.
	lead Holder
	// others are the remaining Local holders that have an endpoint, earliest first.
	others []Holder
}

// precedenceOf orders the holders of an address, given the nodes that could announce it but for their endpoints.
func precedenceOf(addr netip.Addr, holders []Holder, nodes []string) precedence {
	earlier := func(a, b Holder) int { return a.Service.Seniority(addr).Compare(b.Service.Seniority(addr)) }
	var p precedence
	for _, h := range holders {
		if (p.lead.Service == nil || earlier(h, p.lead) < 0) && slices.ContainsFunc(nodes, h.servedOn) {
			p.lead = h
		}
	}
	for _, h := range holders {
		if h.Service != p.lead.Service && h.Service.Local && h.Endpoints.Best != view.NoEndpoint {
			p.others = append(p.others, h)
		}
	}
	slices.SortFunc(p.others, earlier)
	return p
}

// Unserved are the holders of an announced address whose traffic reaches a node that has none of their endpoints.
type Unserved struct {
	Services []view.Key
	Why      reason.Why
}

// unserved returns the holders that some of the announcing nodes cannot serve.
func (p precedence) unserved(addr netip.Addr, announcing ...string) Unserved {
	var u Unserved
	for _, h := range p.others {
		if slices.ContainsFunc(announcing, func(node string) bool { return !h.servedOn(node) }) {
			u.Services = append(u.Services, h.Service.Key)
		}
	}
	if len(u.Services) == 0 {
		return u
	}
	who := u.Services[0].String() + " has"
	if len(u.Services) > 1 {
		who = u.Services[0].String() + " and others have"
	}
	u.Why = reason.Why{
		Reason: NoLocalEndpoint,
		Detail: fmt.Sprintf("%s is shared, and is announced from where %s is served, but %s the Local policy and no "+
			"ready endpoint there", addr, p.lead.Service.Key, who),
		Fix: "run their pods on the same nodes, with pod affinity, or give them separate addresses",
	}
	return u
}

// NoEndpoint says why an address is of no use to a Service that has no endpoint, whoever announces it.
func NoEndpoint(service *view.Service, addr netip.Addr) reason.Why {
	return reason.Why{
		Reason: NoEndpoints,
		Detail: fmt.Sprintf("%s is allocated, but the Service has no ready %s endpoint", addr, view.FamilyOf(addr)),
		Fix:    endpointFix(service),
	}
}

// endpointFix says how a Service that has no ready endpoint gets one.
func endpointFix(service *view.Service) string {
	if service.NoSelector {
		return "it has no selector, so its EndpointSlices must come from you or from the program that made it"
	}
	return "check that its selector matches a pod that is ready"
}
