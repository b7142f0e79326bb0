package diagnose

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	renumberPoll = 100 * time.Millisecond
	// withdrawTimeout is short because the user may have pressed Ctrl-C.
	withdrawTimeout = 3 * time.Second
)

// Renumbering is the move of a stranded Service.
type Renumbering struct {
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	DryRun    bool        `json:"dryRun"`
	Moves     []ipam.Move `json:"moves"`
	// Ready is true if the Service was announced when the command ended.
	Ready bool `json:"ready"`
	// Message is that of its condition then.
	Message string `json:"message"`
}

// PlanRenumbering says where a Service would move, or why it cannot. It changes nothing.
func (s *Snapshot) PlanRenumbering(ctx context.Context, key view.Key) (Renumbering, error) {
	plan := Renumbering{Namespace: key.Namespace, Name: key.Name, DryRun: true}
	v, known := s.verdictOn(key)
	if !known {
		if _, err := s.get(ctx, key); err != nil {
			return plan, err
		}
	}
	moves, err := s.allocator.Moves(key)
	if err != nil {
		return plan, err
	}
	if !v.Written() {
		return plan, fmt.Errorf("%s is not renumbered while a change waits: %s", key, s.service(v).Message)
	}
	for _, move := range moves {
		holders := slices.DeleteFunc(s.evaluator.Holders(move.From),
			func(h placement.Holder) bool { return h.Service.Key != key })
		l2, bgp := s.cluster.Layer2(move.To, holders), s.cluster.BGP(move.To, holders)
		if v.Ready && len(l2.Candidates)+len(bgp.Nodes) == 0 && !s.cluster.Config.PoolOf(move.To).AllocationOnly {
			why := l2.Refusal
			if bgp.Advertised {
				why = bgp.Refusal
			}
			return plan, fmt.Errorf("%s keeps %s, since it would be unreachable at %s: %s",
				key, move.From, move.To, why.Message())
		}
	}
	plan.Moves, plan.Ready, plan.Message = moves, v.Ready, v.Why.Message()
	return plan, nil
}

// Renumber has the controller carry out a plan, and waits until it has. If the Service was announced, it also waits
// until it is again, for as long as the context lasts.
func (s *Snapshot) Renumber(ctx context.Context, plan Renumbering) (Renumbering, error) {
	key := view.Key{Namespace: plan.Namespace, Name: plan.Name}
	if s.Leader == "" {
		return plan, errors.New("no controller is running to move it; fairlead doctor says why")
	}
	var from []string
	for _, move := range plan.Moves {
		from = append(from, move.From.String())
	}
	request := fmt.Sprintf("%q", strings.Join(from, ","))
	if err := s.annotate(ctx, key, v1alpha1.RenumberAnnotation, request); err != nil {
		return plan, fmt.Errorf("asking the controller to move %s: %w", key, err)
	}
	var answer *corev1.Service
	err := wait.PollUntilContextCancel(ctx, renumberPoll, true, func(ctx context.Context) (bool, error) {
		service, err := s.api.Builtin().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil || service.Annotations[v1alpha1.RenumberAnnotation] != "" {
			return false, err
		}
		answer = service
		return !plan.Ready || meta.IsStatusConditionTrue(service.Status.Conditions, v1alpha1.ReadyCondition), nil
	})
	if answer == nil {
		return plan, s.withdraw(ctx, key, err)
	}
	return outcome(plan, answer)
}

// annotate sets an annotation by which a command makes its request to a JSON value.
func (s *Snapshot) annotate(ctx context.Context, key view.Key, name, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, name, value)
	_, err := s.api.Builtin().Services(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: "fairlead-" + path.Base(name)})
	return err
}

// withdraw takes back a request that was not answered, so that the Service does not move when nobody expects it.
func (s *Snapshot) withdraw(ctx context.Context, key view.Key, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	if err := s.annotate(ctx, key, v1alpha1.RenumberAnnotation, "null"); err != nil {
		return fmt.Errorf("the controller did not answer (%w), and %s may still move, "+
			"since its annotation %s could not be removed: %w",
			cause, key, v1alpha1.RenumberAnnotation, err)
	}
	return fmt.Errorf("the controller did not answer (%w), so the request was withdrawn; "+
		"fairlead explain %s shows its state", cause, key)
}

// outcome reads the moves off the Service, since the controller may have known better than the plan.
func outcome(plan Renumbering, service *corev1.Service) (Renumbering, error) {
	done := Renumbering{Namespace: plan.Namespace, Name: plan.Name}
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
	if len(done.Moves) == 0 {
		return done, fmt.Errorf("%s/%s got no new address, since the last free one was taken meanwhile "+
			"or another host answers for it: %s", plan.Namespace, plan.Name, done.Message)
	}
	return done, nil
}
