package publish

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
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

// ServiceStatus writes a Service's addresses, annotations and condition in one request. It fails if the Service has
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
	kind, condition := types.StrategicMergePatchType, []byte(`{"type":"`+v1alpha1.ReadyCondition+`","$patch":"delete"}`)
	if status.Ready.Reason != "" {
		if !old.OtherConditions {
			kind = types.MergePatchType
		}
		var err error
		ready := mirror.RenderCondition(status.Ready, old.Status.Ready, v1alpha1.ReadyCondition, 0)
		if condition, err = json.Marshal(ready); err != nil {
			return err
		}
	}
	patch.Status.Conditions = []json.RawMessage{condition}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: c.StatusManager()}
	_, err = c.Builtin.Services(old.Key.Namespace).Patch(ctx, old.Key.Name, kind, body, options, "status")
	return c.Errors.Note("patch", "services/status", err)
}

// nilIfEmpty makes a patch remove an annotation that has no value.
func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
