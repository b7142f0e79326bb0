package placement

import (
	"fmt"
	"time"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// PodsOnDeadNode is the reason for which a Service is dark although Kubernetes still lists its endpoints as ready.
const PodsOnDeadNode reason.Reason = "PodsOnDeadNode"

// LostPods returns why none of the endpoints that kube-proxy uses can answer, and since when, or nil if one may. dead
// has the time at which each dead node fell silent.
func LostPods(endpoints view.Endpoints, dead map[string]time.Time) (why *reason.Why, since time.Time) {
	var nodes []string
	for _, pod := range endpoints.Pods {
		if pod.Health != endpoints.Best {
			continue
		}
		died, isDead := dead[pod.Node]
		if !isDead {
			return nil, time.Time{}
		}
		if nodes = append(nodes, pod.Node); died.After(since) {
			since = died
		}
	}
	if len(nodes) == 0 {
		return nil, time.Time{}
	}
	return &reason.Why{
		Reason: PodsOnDeadNode,
		Detail: fmt.Sprintf("every endpoint of the Service is on a node that has stopped answering: %s", quoted(nodes)),
		Fix:    "bring that back, or wait for Kubernetes to replace the pods; replicas on several nodes ride this out",
	}, since
}
