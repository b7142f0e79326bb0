package mirror

import (
	"net/netip"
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
	pods        []view.Pod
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
		sum.Pods = append(sum.Pods, part.pods...)
	}
	for _, pod := range sum.Pods {
		if sum.ByNode != nil && pod.Node != "" {
			sum.ByNode[pod.Node] = max(sum.ByNode[pod.Node], pod.Health)
		}
	}
	return sum
}

func viewSlice(slice *discoveryv1.EndpointSlice) *sliceView {
	v := &sliceView{
		service:     view.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]},
		addressType: unique.Make(string(slice.AddressType)),
	}
	ports := portsOf(slice)
	for _, endpoint := range slice.Endpoints {
		if health := healthOf(endpoint); health != view.NoEndpoint {
			// kube-proxy uses only the first address. An FQDN leaves it invalid.
			addr, _ := netip.ParseAddr(endpoint.Addresses[0])
			node := unique.Make(ptr.Deref(endpoint.NodeName, "")).Value()
			v.best = max(v.best, health)
			v.pods = append(v.pods, view.Pod{Address: addr, Node: node, Health: health, Ports: ports})
		}
	}
	if v.best == view.NoEndpoint {
		return nil
	}
	slices.SortFunc(v.pods, func(a, b view.Pod) int { return a.Address.Compare(b.Address) })
	return v
}

// portsOf leaves out a port with no number, as kube-proxy does.
func portsOf(slice *discoveryv1.EndpointSlice) (ports []view.NamedPort) {
	for _, port := range slice.Ports {
		if port.Port != nil {
			ports = append(ports, view.NamedPort{
				Name: ptr.Deref(port.Name, ""),
				Port: view.Port{Protocol: string(ptr.Deref(port.Protocol, "TCP")), Number: *port.Port},
			})
		}
	}
	return ports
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
