package mirror

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// ConfigStatus is all that the controller writes on a configuration object.
type ConfigStatus struct {
	Ready view.Condition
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

// ConfigStatusJSON is a ConfigStatus as the API has it.
type ConfigStatusJSON struct {
	Conditions  []metav1.Condition `json:"conditions"`
	*PoolCounts `json:",inline"`
}

func readConfigStatus(raw *unstructured.Unstructured) ConfigStatus {
	stored := ConfigStatusJSON{PoolCounts: &PoolCounts{}}
	fields, _, _ := unstructured.NestedMap(raw.Object, "status")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &stored) != nil {
		return ConfigStatus{}
	}
	status := ConfigStatus{Ready: ReadCondition(stored.Conditions, v1beta1.ReadyCondition), Counts: *stored.PoolCounts}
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
		_, hasStatus := ConfigResources[ref.Kind]
		return ConfigObject{Ref: found.ref, HasStatus: hasStatus, Status: found.status}, true
	}
	return ConfigObject{}, false
}
