package kube

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// ConfigStatus is all that the controller writes on a configuration object.
type ConfigStatus struct {
	Ready Condition
	// Generation is the one that the condition speaks of.
	Generation int64
	// Counts are a pool's.
	Counts PoolCounts
}

// PoolCounts are the counts in an IPAddressPool's status.
type PoolCounts struct {
	AssignedIPv4  int64 `json:"assignedIPv4"`
	AssignedIPv6  int64 `json:"assignedIPv6"`
	AvailableIPv4 int64 `json:"availableIPv4"`
	AvailableIPv6 int64 `json:"availableIPv6"`
}

// Equal reports whether writing one over the other would change nothing.
func (s ConfigStatus) Equal(other ConfigStatus) bool {
	return s.Ready.Equal(other.Ready) && s.Generation == other.Generation && s.Counts == other.Counts
}

type configStatusJSON struct {
	Conditions  []metav1.Condition `json:"conditions"`
	*PoolCounts `json:",inline"`
}

func readConfigStatus(raw *unstructured.Unstructured) ConfigStatus {
	stored := configStatusJSON{PoolCounts: &PoolCounts{}}
	fields, _, _ := unstructured.NestedMap(raw.Object, "status")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &stored) != nil {
		return ConfigStatus{}
	}
	status := ConfigStatus{Ready: readCondition(stored.Conditions, v1beta1.ReadyCondition), Counts: *stored.PoolCounts}
	if ready := meta.FindStatusCondition(stored.Conditions, v1beta1.ReadyCondition); ready != nil {
		status.Generation = ready.ObservedGeneration
	}
	return status
}

// ConfigObject is a configuration object, as far as the controller needs it to write a verdict.
type ConfigObject struct {
	Ref corev1.ObjectReference
	// HasStatus is false for a kind that can only be told things by Event.
	HasStatus bool
	Status    ConfigStatus
}

// ConfigObject finds the object that a verdict is about.
func (m *Mirror) ConfigObject(ref config.Ref) (ConfigObject, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := view.Key{Namespace: ref.Namespace, Name: ref.Name}
	if found := m.configMaps[key]; found != nil && ref.Kind == config.KindConfigMap {
		return ConfigObject{Ref: found.ref}, true
	}
	if found := m.objects[ref.Kind][key]; found != nil {
		_, hasStatus := configResources[ref.Kind]
		return ConfigObject{Ref: found.ref, HasStatus: hasStatus, Status: found.status}, true
	}
	return ConfigObject{}, false
}

// WriteConfigStatus writes a verdict, and nothing but the status.
func (c *Client) WriteConfigStatus(ctx context.Context, object ConfigObject, status ConfigStatus) error {
	var patch struct {
		Status configStatusJSON `json:"status"`
	}
	patch.Status.Conditions = []metav1.Condition{status.Ready.replacing(object.Status.Ready, v1beta1.ReadyCondition, status.Generation)}
	kind := config.Kind(object.Ref.Kind)
	if kind == config.KindPool {
		patch.Status.PoolCounts = &status.Counts
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	resource := configResources[kind]
	_, err = c.dynamic.Resource(resource).Namespace(object.Ref.Namespace).
		Patch(ctx, object.Ref.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: c.manager}, "status")
	if apierrors.IsNotFound(err) {
		return nil
	}
	return c.troubles.note("patch", resource.GroupResource().String()+"/status", err)
}

// WriteMemory stores the configuration's memory.
func (c *Client) WriteMemory(ctx context.Context, data map[string]string) error {
	return c.apply(ctx, corev1.SchemeGroupVersion.WithResource("configmaps"), &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: config.MemoryName},
		Data:       data,
	})
}
