package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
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
	// othersConditions is true if the status has conditions besides ours.
	othersConditions bool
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
		clip(c.Message, maxConditionMessage) == clip(other.Message, maxConditionMessage)
}

func readCondition(conditions []metav1.Condition, kind string) Condition {
	c := meta.FindStatusCondition(conditions, kind)
	if c == nil {
		return Condition{}
	}
	return Condition{True: c.Status == metav1.ConditionTrue, Reason: c.Reason, Message: c.Message, since: c.LastTransitionTime}
}

// replacing renders a condition that is to take another's place.
func (c Condition) replacing(old Condition, kind string, generation int64) metav1.Condition {
	out := metav1.Condition{
		Type: kind, Status: metav1.ConditionFalse, ObservedGeneration: generation,
		Reason: c.Reason, Message: clip(c.Message, maxConditionMessage), LastTransitionTime: old.since,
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
func (c *Client) recordService(service *corev1.Service, ours *view.Service) *ServiceRecord {
	record := &ServiceRecord{Key: keyOf(service), Version: service.ResourceVersion, Service: ours}
	record.Foreign = ours == nil && service.Spec.Type == corev1.ServiceTypeLoadBalancer
	record.Class, record.Served = ptr.Deref(service.Spec.LoadBalancerClass, ""), len(service.Status.LoadBalancer.Ingress) > 0
	record.Status = ServiceStatus{
		Addresses:   viewService(service).Addresses,
		Provisional: service.Annotations[v1alpha1.ProvisionalAnnotation],
		Pool:        service.Annotations[config.AllocatedFromAnnotation],
		Renumber:    service.Annotations[v1alpha1.RenumberAnnotation],
		Ready:       readCondition(service.Status.Conditions, v1alpha1.ReadyCondition),
	}
	record.othersConditions = slices.ContainsFunc(service.Status.Conditions, func(c metav1.Condition) bool { return c.Type != v1alpha1.ReadyCondition })
	for _, entry := range service.ManagedFields {
		if entry.Subresource != "status" || entry.FieldsV1 == nil {
			continue
		}
		if fields := entry.FieldsV1.GetRawBytes(); entry.Manager == c.statusManager() {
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

// statusManager is the field manager of a Service's status. It tells two installs in one cluster apart.
func (c *Client) statusManager() string {
	if c.Namespace == defaultNamespace {
		return "fairlead-controller"
	}
	return "fairlead-controller." + c.Namespace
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

// WriteService writes a Service's addresses, annotations and condition in one request. It fails if the Service has
// changed or gone since it was read. Admission control can give the same answers, so only the mirror can tell that
// there is no need to try again.
func (c *Client) WriteService(ctx context.Context, old *ServiceRecord, status ServiceStatus) (err error) {
	var patch servicePatch
	patch.Metadata.ResourceVersion = old.Version
	patch.Metadata.Annotations = map[string]*string{
		v1alpha1.ProvisionalAnnotation: nilIfEmpty(status.Provisional),
		config.AllocatedFromAnnotation: nilIfEmpty(status.Pool),
		v1alpha1.RenumberAnnotation:    nilIfEmpty(status.Renumber),
	}
	if !slices.Equal(old.Status.Addresses, status.Addresses) {
		patch.Status.LoadBalancer = &loadBalancerPatch{}
		for _, addr := range status.Addresses {
			patch.Status.LoadBalancer.Ingress = append(patch.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: addr.String()})
		}
	}
	kind, condition := types.StrategicMergePatchType, []byte(`{"type":"`+v1alpha1.ReadyCondition+`","$patch":"delete"}`)
	if status.Ready.Reason != "" {
		if !old.othersConditions {
			kind = types.MergePatchType
		}
		if condition, err = json.Marshal(status.Ready.replacing(old.Status.Ready, v1alpha1.ReadyCondition, 0)); err != nil {
			return err
		}
	}
	patch.Status.Conditions = []json.RawMessage{condition}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: c.statusManager()}
	_, err = c.builtin.Services(old.Key.Namespace).Patch(ctx, old.Key.Name, kind, body, options, "status")
	return c.troubles.note("patch", "services/status", err)
}

// nilIfEmpty makes a patch remove an annotation that has no value.
func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// DeleteL2Status deletes a ServiceL2Status that its speaker cannot.
func (c *Client) DeleteL2Status(ctx context.Context, name string) error {
	return c.delete(ctx, l2Statuses, name)
}

// DeleteBGPStatus deletes a ServiceBGPStatus that its speaker cannot.
func (c *Client) DeleteBGPStatus(ctx context.Context, name string) error {
	return c.delete(ctx, bgpStatuses, name)
}
