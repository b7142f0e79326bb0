package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// PodsToAvoid lists, sorted, the ports of an address's pods that are on dead nodes. kube-proxy goes on choosing
// them until Kubernetes notices, most of a minute later. A Service's last pods are never among them: the nodes may only
// be out of earshot.
func PodsToAvoid(holders []Holder, dead map[string]time.Time) []view.PodPort {
	if len(dead) == 0 {
		return nil
	}
	var avoided []view.PodPort
	for _, h := range holders {
		var lost []view.PodPort
		alive := false
		for _, pod := range h.Endpoints.Pods {
			// kube-proxy uses terminating pods only if there are no others.
			if _, isDead := dead[pod.Node]; isDead {
				for _, port := range pod.Ports {
					lost = append(lost, view.PodPort{Service: h.Service.Key, Address: pod.Address, NamedPort: port})
				}
			} else if pod.Health == h.Endpoints.Best {
				alive = true
			}
		}
		switch {
		case h.Service.Local:
			// Its clients reach only the pods of the node that they came in by.
		case alive:
			avoided = append(avoided, lost...)
		case len(lost) > 0:
			// The rules go by address, so nothing is avoided for the Services that share this one.
			return nil
		}
	}
	slices.SortFunc(avoided, func(a, b view.PodPort) int {
		return cmp.Or(a.Address.Compare(b.Address), a.Service.Compare(b.Service), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(avoided)
}
