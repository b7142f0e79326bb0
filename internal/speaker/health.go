package speaker

import (
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// target says how to test an address. The answer is worked out afresh, since few addresses are ever asked about.
func (s *speaker) target(addr netip.Addr) (target health.Target) {
	a := s.addresses[addr]
	if a == nil || len(a.holders) == 0 || a.isNext(addr) {
		return target
	}
	holders := s.holdersOf(addr, a)
	target.Nodes = s.cluster.Announcers(addr, holders)
	for _, h := range holders {
		i := slices.IndexFunc(h.Service.Ports, func(p view.Port) bool { return p.Protocol == "TCP" })
		if i < 0 || h.Endpoints.Best == view.NoEndpoint {
			continue
		}
		target.Port, target.Local = uint16(h.Service.Ports[i].Number), h.Service.Local
		for _, pod := range h.Endpoints.Pods {
			target.PodNodes = append(target.PodNodes, pod.Node)
		}
		if target.Local {
			// A node may announce the address for the sake of another holder.
			target.Nodes = slices.DeleteFunc(target.Nodes, func(node string) bool {
				return h.Endpoints.ByNode[node] == view.NoEndpoint
			})
		}
		break
	}
	return target
}
