package mirror

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"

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

// ServiceRecord is what the controller keeps of a Service that it serves, that it has served, or that has addresses
// from another load balancer.
type ServiceRecord struct {
	Key view.Key
	// Version is the resourceVersion.
	Version string
	// Service is nil unless Fairlead serves it.
	Service *view.Service
	// Foreign is true for a LoadBalancer of another class.
	Foreign bool
	// Class is its loadBalancerClass, or empty.
	Class string
	// Served is true if its status has an address or a host name.
	Served bool
	Spec   view.Spec
	Status ServiceStatus
	// Rival is the field manager that wrote the addresses in the status, unless that is this install's controller.
	Rival string
	// Marked is true if this install's controller wrote the condition.
	Marked bool
	// OthersConditions is true if the status has conditions besides ours.
	OthersConditions bool
}

// ServiceStatus is all that the controller writes on a Service. The zero value leaves no trace.
type ServiceStatus struct {
	Addresses   []netip.Addr
	Provisional string
	Pool        string
	// Renumber is a user's request, which the controller only ever removes.
	Renumber string
	Ready    Condition
}

// Equal reports whether writing one over the other would change nothing.
func (s ServiceStatus) Equal(other ServiceStatus) bool {
	return slices.Equal(s.Addresses, other.Addresses) && s.Provisional == other.Provisional && s.Pool == other.Pool &&
		s.Renumber == other.Renumber && s.Ready.Equal(other.Ready)
}

// ToRenumber returns the addresses that the Service has been asked to give up.
func (s ServiceStatus) ToRenumber() []netip.Addr {
	return parseAddresses(strings.Split(s.Renumber, ","))
}

// Condition is a status condition of ours. One with no reason stands for none.
type Condition struct {
	True            bool
	Reason, Message string
	// since is set in a condition that was read.
	since metav1.Time
}

// Equal reports whether two conditions say the same.
func (c Condition) Equal(other Condition) bool {
	return c.True == other.True && c.Reason == other.Reason &&
		kube.Clip(c.Message, maxConditionMessage) == kube.Clip(other.Message, maxConditionMessage)
}

// ReadCondition finds the condition of a type.
func ReadCondition(conditions []metav1.Condition, kind string) Condition {
	c := meta.FindStatusCondition(conditions, kind)
	if c == nil {
		return Condition{}
	}
	return Condition{True: c.Status == metav1.ConditionTrue, Reason: c.Reason, Message: c.Message, since: c.LastTransitionTime}
}

// Replacing renders a condition that is to take another's place.
func (c Condition) Replacing(old Condition, kind string, generation int64) metav1.Condition {
	out := metav1.Condition{
		Type: kind, Status: metav1.ConditionFalse, ObservedGeneration: generation,
		Reason: c.Reason, Message: kube.Clip(c.Message, maxConditionMessage), LastTransitionTime: old.since,
	}
	if c.True {
		out.Status = metav1.ConditionTrue
	}
	if old.since.IsZero() || old.True != c.True {
		out.LastTransitionTime = metav1.Now()
	}
	return out
}

// Record returns the controller's record of a Service, or nil.
func (m *Mirror) Record(key view.Key) *ServiceRecord {
	m.mu.Lock()
	defer m.mu.Unlock()
	if entry := m.services[key]; entry != nil {
		return entry.record
	}
	return nil
}

// recordService returns nil for a Service that is nothing to the controller.
func (m *Mirror) recordService(service *corev1.Service, ours *view.Service) *ServiceRecord {
	record := &ServiceRecord{Key: keyOf(service), Version: service.ResourceVersion, Service: ours}
	record.Foreign = ours == nil && service.Spec.Type == corev1.ServiceTypeLoadBalancer
	record.Class, record.Served = ptr.Deref(service.Spec.LoadBalancerClass, ""), len(service.Status.LoadBalancer.Ingress) > 0
	record.Status = ServiceStatus{
		Addresses:   viewService(service).Addresses,
		Provisional: service.Annotations[v1alpha1.ProvisionalAnnotation],
		Pool:        service.Annotations[config.AllocatedFromAnnotation],
		Renumber:    service.Annotations[v1alpha1.RenumberAnnotation],
		Ready:       ReadCondition(service.Status.Conditions, v1alpha1.ReadyCondition),
	}
	record.OthersConditions = slices.ContainsFunc(service.Status.Conditions, func(c metav1.Condition) bool { return c.Type != v1alpha1.ReadyCondition })
	for _, entry := range service.ManagedFields {
		if entry.Subresource != "status" || entry.FieldsV1 == nil {
			continue
		}
		if fields := entry.FieldsV1.GetRawBytes(); entry.Manager == m.client.StatusManager() {
			record.Marked = bytes.Contains(fields, []byte(v1alpha1.ReadyCondition))
		} else if bytes.Contains(fields, []byte(`"f:ingress"`)) {
			record.Rival = entry.Manager
		}
	}
	switch {
	case ours != nil:
		record.Spec = viewSpec(service)
	case !record.Foreign && record.Status.Ready.Reason == "":
		return nil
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
		if strings.Contains(strings.ToLower(key), "metal") && key != config.AllocatedFromAnnotation {
			if spec.Annotations == nil {
				spec.Annotations = map[string]string{}
			}
			spec.Annotations[key] = value
		}
	}
	for _, addr := range parseAddresses(service.Spec.ClusterIPs) {
		spec.Families = append(spec.Families, view.FamilyOf(addr))
	}
	for _, port := range service.Spec.Ports {
		spec.Ports = append(spec.Ports, view.Port{Protocol: string(port.Protocol), Number: port.Port})
	}
	return spec
}
