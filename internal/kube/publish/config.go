package publish

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
)

// ConfigStatus writes a verdict, and nothing but the status.
func ConfigStatus(ctx context.Context, c *kube.Client, object mirror.ConfigObject, status mirror.ConfigStatus) error {
	var patch struct {
		Status mirror.ConfigStatusJSON `json:"status"`
	}
	patch.Status.Conditions = []metav1.Condition{
		mirror.RenderCondition(status.Ready, object.Status.Ready, v1beta1.ReadyCondition, status.Generation),
	}
	kind := config.Kind(object.Ref.Kind)
	if kind == config.KindPool {
		patch.Status.PoolCounts = &status.Counts
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	resource := mirror.ConfigResources[kind]
	_, err = c.Dynamic.Resource(resource).Namespace(object.Ref.Namespace).
		Patch(ctx, object.Ref.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: c.Manager}, "status")
	if apierrors.IsNotFound(err) {
		return nil
	}
	return c.Errors.Note("patch", resource.GroupResource().String()+"/status", err)
}

// Memory stores the configuration's memory.
func Memory(ctx context.Context, c *kube.Client, data map[string]string) error {
	_, err := c.Apply(ctx, corev1.SchemeGroupVersion.WithResource("configmaps"), &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: config.MemoryName},
		Data:       data,
	})
	return err
}
