package mirror

import (
	"bytes"
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// maxConditionMessage is the API's limit.
const maxConditionMessage = 32768

// ReadCondition finds the condition of a type.
func ReadCondition(conditions []metav1.Condition, kind string) view.Condition {
	c := meta.FindStatusCondition(conditions, kind)
	if c == nil {
		return view.Condition{}
	}
	return view.Condition{
		True: c.Status == metav1.ConditionTrue, Reason: c.Reason, Message: c.Message,
		Since: c.LastTransitionTime.Time,
	}
}

// RenderCondition renders a condition that is to take the place of an old one.
func RenderCondition(c, old view.Condition, kind string, generation int64) metav1.Condition {
	out := metav1.Condition{
		Type: kind, Status: metav1.ConditionFalse, ObservedGeneration: generation,
		Reason: c.Reason, Message: kube.Clip(c.Message, maxConditionMessage),
		LastTransitionTime: metav1.NewTime(old.Since),
	}
	if c.True {
		out.Status = metav1.ConditionTrue
	}
	if old.Since.IsZero() || old.True != c.True {
		out.LastTransitionTime = metav1.Now()
	} else if c.Since.After(old.Since) {
		out.LastTransitionTime = metav1.NewTime(c.Since)
	}
	return out
}

// Record returns the controller's record of a Service, or nil.
func (m *Mirror) Record(key view.Key) *view.ServiceRecord {
	m.mu.Lock()
	defer m.mu.Unlock()
	if entry := m.services[key]; entry != nil {
		return entry.record
	}
	return nil
}

// recordService returns nil for a Service that is nothing to the controller.
func (m *Mirror) recordService(service *corev1.Service, ours *view.Service) *view.ServiceRecord {
	record := &view.ServiceRecord{Key: keyOf(service), Version: service.ResourceVersion, Service: ours}
	record.Foreign = ours == nil && service.Spec.Type == corev1.ServiceTypeLoadBalancer
	record.Class = ptr.Deref(service.Spec.LoadBalancerClass, "")
	record.Served = len(service.Status.LoadBalancer.Ingress) > 0
	stored := cmp.Or(ours, viewService(service))
	record.Status = view.ServiceStatus{
		Addresses:   stored.Addresses,
		Joined:      stored.Joined,
		Next:        stored.Next,
		Provisional: service.Annotations[v1alpha1.ProvisionalAnnotation],
		Pool:        service.Annotations[config.AllocatedFromAnnotation],
		Renumber:    service.Annotations[v1alpha1.RenumberAnnotation],
		Ready:       ReadCondition(service.Status.Conditions, v1alpha1.ReadyCondition),
	}
	record.OtherConditions = slices.ContainsFunc(service.Status.Conditions, func(c metav1.Condition) bool {
		return !slices.Contains(view.ServiceConditions, c.Type)
	})
	for _, entry := range service.ManagedFields {
		if entry.Subresource != "status" || entry.FieldsV1 == nil {
			continue
		}
		if fields := entry.FieldsV1.GetRawBytes(); entry.Manager == m.client.StatusManager() {
			record.Marked = bytes.Contains(fields, []byte(v1alpha1.ReadyCondition))
		} else if bytes.Contains(fields, []byte(`"f:ingress"`)) {
			record.OtherWriter = entry.Manager
		}
	}
	switch {
	case ours != nil:
		record.Spec = viewSpec(service)
	case !record.Foreign && record.Status.Ready.Reason == "" && len(service.Spec.ExternalIPs) == 0:
		return nil
	}
	record.Labels, record.Spec.ExternalIPs = service.Labels, view.ParseAddresses(service.Spec.ExternalIPs)
	if service.DeletionTimestamp != nil {
		record.Spec.Finalizers = service.Finalizers
	}
	return record
}

func viewSpec(service *corev1.Service) view.Spec {
	policy := ptr.Deref(service.Spec.IPFamilyPolicy, "")
	spec := view.Spec{
		LoadBalancerIP:   service.Spec.LoadBalancerIP,
		RequireDualStack: policy == corev1.IPFamilyPolicyRequireDualStack,
		PreferDualStack:  policy == corev1.IPFamilyPolicyPreferDualStack,
		Selector:         service.Spec.Selector,
	}
	for key, value := range service.Annotations {
		if config.ReadsAnnotation(key) {
			if spec.Annotations == nil {
				spec.Annotations = map[string]string{}
			}
			spec.Annotations[key] = value
		}
	}
	for _, addr := range view.ParseAddresses(service.Spec.ClusterIPs) {
		spec.Families = append(spec.Families, view.FamilyOf(addr))
	}
	for _, port := range service.Spec.Ports {
		spec.Ports = append(spec.Ports, view.Port{Protocol: string(port.Protocol), Number: port.Port})
	}
	return spec
}
