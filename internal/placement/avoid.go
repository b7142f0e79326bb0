package placement

import (
	"net/netip"
	"slices"
	"time"
)

// PodsToAvoid lists, sorted, the pods behind an address that are on dead nodes. kube-proxy goes on choosing them until
// Kubernetes notices, most of a minute later. A Service's last pods are never among them: the nodes may only be out of
// earshot.
func PodsToAvoid(holders []Holder, dead map[string]time.Time) []netip.Addr {
	if len(dead) == 0 {
		return nil
	}
	var avoided []netip.Addr
	for _, h := range holders {
		var lost []netip.Addr
		alive := false
		for _, pod := range h.Endpoints.Pods {
			// kube-proxy uses terminating pods only if there are no others.
			if _, isDead := dead[pod.Node]; isDead {
				lost = append(lost, pod.Address)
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
	slices.SortFunc(avoided, netip.Addr.Compare)
	return slices.Compact(avoided)
}
