package request

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// renumberPoll is the time between two reads of the one Service that is waited for.
const renumberPoll = 100 * time.Millisecond

// Renumber has the controller carry out plans. It asks for one after the other, so that each Service gets the address
// that its plan names, and stops at the first that fails. It then waits until the Services that were announced are so
// again. The limit is for each answer, and for that last wait. It returns what has been done even with an error.
func Renumber(
	ctx context.Context, api *kube.Inspector, plans []diagnose.Renumbering, limit time.Duration,
) (done []diagnose.Renumbering, err error) {
	for _, plan := range plans {
		var answer diagnose.Renumbering
		if answer, err = askToRenumber(ctx, api, plan, limit); err != nil {
			break
		}
		done = append(done, answer)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for i := range done {
		if plans[i].Ready && !done[i].Ready {
			// A Service that is not announced in time is reported as such.
			_ = await(ctx, api, plans[i].Key(), func(service *corev1.Service) bool {
				if now, moved := outcome(plans[i], service); moved {
					done[i] = now
				}
				return done[i].Ready
			})
		}
	}
	return done, err
}

func askToRenumber(
	ctx context.Context, api *kube.Inspector, plan diagnose.Renumbering, limit time.Duration,
) (done diagnose.Renumbering, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	key := plan.Key()
	if err := annotate(ctx, api, key, v1alpha1.RenumberAnnotation, plan.Request()); err != nil {
		return done, fmt.Errorf("asking the controller to move %s: %w", key, err)
	}
	moved := false
	err = await(ctx, api, key, func(service *corev1.Service) bool {
		done, moved = outcome(plan, service)
		return service.Annotations[v1alpha1.RenumberAnnotation] == ""
	})
	switch {
	case err != nil:
		return done, withdraw(ctx, api, key, err)
	case !moved:
		return done, fmt.Errorf("%s got no new address, since the last free one was taken meanwhile, "+
			"another host answers for it, or no DHCP server granted one: %s", key, done.Message)
	}
	return done, nil
}

func await(ctx context.Context, api *kube.Inspector, key view.Key, reached func(*corev1.Service) bool) error {
	return wait.PollUntilContextCancel(ctx, renumberPoll, true, func(ctx context.Context) (bool, error) {
		service, err := api.Builtin().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		return err == nil && reached(service), err
	})
}

// withdraw takes back a request that was not answered, so that the Service does not move when nobody expects it.
func withdraw(ctx context.Context, api *kube.Inspector, key view.Key, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	if err := annotate(ctx, api, key, v1alpha1.RenumberAnnotation, ""); err != nil {
		return fmt.Errorf("the controller did not answer (%w), and %s may still move, "+
			"since its annotation %s could not be removed: %w",
			cause, key, v1alpha1.RenumberAnnotation, err)
	}
	return fmt.Errorf("the controller did not answer (%w), so the request was withdrawn; "+
		"fairlead explain %s shows its state", cause, key)
}

// outcome reads the moves off the Service, since the controller may have known better than the plan.
func outcome(plan diagnose.Renumbering, service *corev1.Service) (done diagnose.Renumbering, moved bool) {
	done = diagnose.Renumbering{Namespace: plan.Namespace, Name: plan.Name}
	if ready := meta.FindStatusCondition(service.Status.Conditions, v1alpha1.ReadyCondition); ready != nil {
		done.Ready, done.Message = ready.Status == metav1.ConditionTrue, ready.Message
	}
	for _, move := range plan.Moves {
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			addr, err := netip.ParseAddr(ingress.IP)
			if err == nil && addr.Is4() == move.From.Is4() && addr != move.From {
				done.Moves = append(done.Moves, ipam.Move{From: move.From, To: addr})
			}
		}
	}
	return done, len(done.Moves) > 0
}
