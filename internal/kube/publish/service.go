package publish

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// servicePatch reads alike as a merge patch and as a strategic one. The second costs the API server a sixth more, but
// merges conditions by type, so that those of others stay.
type servicePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Status struct {
		LoadBalancer *loadBalancerPatch `json:"loadBalancer,omitempty"`
		Conditions   []json.RawMessage  `json:"conditions"`
	} `json:"status"`
}

type loadBalancerPatch struct {
	Ingress []corev1.LoadBalancerIngress `json:"ingress"`
}

// ServiceStatus writes a Service's addresses, annotations and conditions in one request. It fails if the Service has
// changed or gone since it was read. Admission control can give the same answers, so only the mirror can tell that
// there is no need to try again.
func ServiceStatus(ctx context.Context, c *kube.Client, old *view.ServiceRecord, status view.ServiceStatus) error {
	var patch servicePatch
	patch.Metadata.ResourceVersion = old.Version
	patch.Metadata.Annotations = map[string]*string{
		v1alpha1.ProvisionalAnnotation: nilIfEmpty(status.Provisional),
		config.AllocatedFromAnnotation: nilIfEmpty(status.Pool),
		v1alpha1.RenumberAnnotation:    nilIfEmpty(status.Renumber),
	}
	if !slices.Equal(old.Status.Addresses, status.Addresses) {
		var ingress []corev1.LoadBalancerIngress
		for _, addr := range status.Addresses {
			ingress = append(ingress, corev1.LoadBalancerIngress{IP: addr.String()})
		}
		patch.Status.LoadBalancer = &loadBalancerPatch{ingress}
	}
	kind := types.MergePatchType
	conditions := conditionsOf(old.Status, status)
	for _, condition := range conditions {
		raw, err := json.Marshal(condition)
		if err != nil {
			return err
		}
		patch.Status.Conditions = append(patch.Status.Conditions, raw)
	}
	if old.OtherConditions || len(conditions) == 0 {
		kind = types.StrategicMergePatchType
		for _, ours := range view.ServiceConditions {
			if meta.FindStatusCondition(conditions, ours) == nil {
				deletion := []byte(`{"type":"` + ours + `","$patch":"delete"}`)
				patch.Status.Conditions = append(patch.Status.Conditions, deletion)
			}
		}
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: c.StatusManager()}
	_, err = c.Builtin.Services(old.Key.Namespace).Patch(ctx, old.Key.Name, kind, body, options, "status")
	return c.Errors.Note("patch", "services/status", err)
}

// conditionsOf renders the conditions of a status, Ready first.
func conditionsOf(old, status view.ServiceStatus) []metav1.Condition {
	if status.Ready.Reason == "" {
		return nil
	}
	conditions := []metav1.Condition{mirror.RenderCondition(status.Ready, old.Ready, v1alpha1.ReadyCondition, 0)}
	for _, addr := range status.Addresses {
		if at, joined := status.Joined[addr]; joined {
			meta.SetStatusCondition(&conditions, metav1.Condition{
				Type: view.FamilyOf(addr).JoinedCondition(), Status: metav1.ConditionTrue, Reason: "Shared",
				Message: "another Service held " + addr.String() + " first", LastTransitionTime: metav1.NewTime(at),
			})
		}
	}
	for _, addr := range status.Next {
		meta.SetStatusCondition(&conditions, metav1.Condition{
			Type: view.FamilyOf(addr).NextCondition(), Status: metav1.ConditionTrue, Reason: "Checking",
			Message: addr.String(),
		})
	}
	return conditions
}

// nilIfEmpty makes a patch remove an annotation that has no value.
func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
