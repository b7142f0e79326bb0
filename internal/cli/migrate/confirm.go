package migrate

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// idleReasons are those that no wait would change. A Service that has lost its last pod meanwhile is idle too.
var idleReasons = []reason.Reason{
	placement.NoAdvertisement, placement.NoEligibleNode, placement.NoLocalEndpoint, placement.NoPeer,
}

// awaitServices returns when each Service that MetalLB announced is Ready, which takes the report of a speaker
// that answers for each address, or of a session that carries it.
func (m *Migration) awaitServices(ctx context.Context) error {
	return m.cluster.await(ctx, func(ctx context.Context) (string, error) {
		services, err := listAs[corev1.Service](ctx, m.cluster, serviceKind, "", "")
		m.Idle, m.Dark = nil, nil
		for _, service := range services {
			name := service.Namespace + "/" + service.Name
			ready := meta.FindStatusCondition(service.Status.Conditions, v1alpha1.ReadyCondition)
			switch {
			case len(m.addresses[name]) == 0 || service.Spec.Type != corev1.ServiceTypeLoadBalancer:
			case ready == nil:
				return "Fairlead's controller has said nothing of Service " + name, nil
			case ready.Status == metav1.ConditionTrue:
			case m.goingDark[name]:
				m.Dark = append(m.Dark, fmt.Sprintf("%s (%s)", name, ready.Reason))
			case reason.Reason(ready.Reason) == placement.NoEndpoints,
				!m.served[name] && slices.Contains(idleReasons, reason.Reason(ready.Reason)):
				m.Idle = append(m.Idle, fmt.Sprintf("%s (%s)", name, ready.Reason))
			default:
				return fmt.Sprintf("Service %s is not Ready (%s: %s)", name, ready.Reason, ready.Message), nil
			}
		}
		return "", err
	})
}
