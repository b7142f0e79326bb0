package mirror

import (
	"maps"
	"slices"
	"unique"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// sliceView is kept for every Service, since any may become ours, and so is small.
type sliceView struct {
	service view.Key
	// addressType is a view.Family, or FQDN.
	addressType unique.Handle[string]
	best        view.Health
	nodes       []nodeHealth
}

type nodeHealth struct {
	node   unique.Handle[string]
	health view.Health
}

// Endpoints sums up a Service's EndpointSlices of one family. kube-proxy sends an address's traffic to no others.
func (m *Mirror) Endpoints(key view.Key, family view.Family) view.Endpoints {
	m.mu.Lock()
	defer m.mu.Unlock()
	var sum view.Endpoints
	if entry := m.services[key]; entry != nil && entry.ours != nil && entry.ours.Local {
		sum.ByNode = map[string]view.Health{}
	}
	for _, part := range m.slices[key] {
		if part.addressType.Value() != string(family) {
			sum.OtherTypes = true
			continue
		}
		sum.Best = max(sum.Best, part.best)
		for i := 0; sum.ByNode != nil && i < len(part.nodes); i++ {
			node := part.nodes[i].node.Value()
			sum.ByNode[node] = max(sum.ByNode[node], part.nodes[i].health)
		}
	}
	return sum
}

func viewSlice(slice *discoveryv1.EndpointSlice) *sliceView {
	v := &sliceView{
		service:     view.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]},
		addressType: unique.Make(string(slice.AddressType)),
	}
	byNode := map[string]view.Health{}
	for _, endpoint := range slice.Endpoints {
		health := healthOf(endpoint)
		v.best = max(v.best, health)
		if node := ptr.Deref(endpoint.NodeName, ""); node != "" && health > byNode[node] {
			byNode[node] = health
		}
	}
	if v.best == view.NoEndpoint {
		return nil
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		v.nodes = append(v.nodes, nodeHealth{unique.Make(node), byNode[node]})
	}
	return v
}

func healthOf(endpoint discoveryv1.Endpoint) view.Health {
	conditions := endpoint.Conditions
	switch {
	case len(endpoint.Addresses) == 0:
		return view.NoEndpoint
	case ptr.Deref(conditions.Ready, true):
		return view.Ready
	// kube-proxy takes a terminating endpoint to be serving unless it says otherwise.
	case ptr.Deref(conditions.Serving, ptr.Deref(conditions.Terminating, false)):
		return view.Terminating
	}
	return view.NoEndpoint
}
