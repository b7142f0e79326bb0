package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/retry"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

// Service is a Service of type LoadBalancer with working backends: HTTP on Port, and TCP and UDP echo on the next.
type Service struct {
	Namespace, Name string
	Port            uint16

	lab       *Lab
	families  []corev1.IPFamily
	addresses []netip.Addr // as last seen, for use while the API server is down
}

// ServiceOption changes the Service that Lab.Service creates.
type ServiceOption func(*serviceDraft)

type serviceDraft struct {
	corev1.Service
	port      uint16
	endpoints []Endpoint
}

// IPv4Only asks for one address, of that family.
func IPv4Only() ServiceOption { return singleStack(corev1.IPv4Protocol) }

// IPv6Only asks for one address, of that family.
func IPv6Only() ServiceOption { return singleStack(corev1.IPv6Protocol) }

func singleStack(family corev1.IPFamily) ServiceOption {
	return func(d *serviceDraft) {
		d.Spec.IPFamilyPolicy, d.Spec.IPFamilies = new(corev1.IPFamilyPolicySingleStack), []corev1.IPFamily{family}
	}
}

// Pinned asks for these addresses, by annotation.
func Pinned(addresses ...string) ServiceOption {
	return Annotated("metallb.io/loadBalancerIPs", strings.Join(addresses, ","))
}

// FromPool asks for addresses from one pool.
func FromPool(name string) ServiceOption { return Annotated("metallb.io/address-pool", name) }

// Annotated sets an annotation.
func Annotated(key, value string) ServiceOption {
	return func(d *serviceDraft) { metav1.SetMetaDataAnnotation(&d.ObjectMeta, key, value) }
}

// Labelled sets a label.
func Labelled(key, value string) ServiceOption {
	return func(d *serviceDraft) { metav1.SetMetaDataLabel(&d.ObjectMeta, key, value) }
}

// InNamespace puts the Service into a namespace that exists, other than default.
func InNamespace(name string) ServiceOption { return func(d *serviceDraft) { d.Namespace = name } }

// Port replaces port 80, so that Services can share an address.
func Port(port uint16) ServiceOption { return func(d *serviceDraft) { d.port = port } }

// Endpoints replaces the default: a pod on each node, or in a lab with no stack, the backend host, which outlives them.
func Endpoints(endpoints ...Endpoint) ServiceOption {
	return func(d *serviceDraft) { d.endpoints = endpoints }
}

// Local sets the Local traffic policy, with a ready pod on each of the nodes.
func Local(nodes ...*Node) ServiceOption {
	return func(d *serviceDraft) {
		d.Spec.ExternalTrafficPolicy, d.endpoints = corev1.ServiceExternalTrafficPolicyLocal, nil
		for _, node := range nodes {
			d.endpoints = append(d.endpoints, Ready(node))
		}
	}
}

// With makes any other change.
func With(change func(*corev1.Service)) ServiceOption {
	return func(d *serviceDraft) { change(&d.Service) }
}

// Service creates a Service, dual-stack by default, and its EndpointSlices. It waits for nothing.
func (l *Lab) Service(name string, opts ...ServiceOption) *Service {
	l.t.Helper()
	d := serviceDraft{port: httpPort, endpoints: l.defaultEndpoints()}
	d.Namespace, d.Name = metav1.NamespaceDefault, name
	d.Spec = corev1.ServiceSpec{
		Type:                          corev1.ServiceTypeLoadBalancer,
		Selector:                      map[string]string{"app": name},
		IPFamilyPolicy:                new(corev1.IPFamilyPolicyRequireDualStack),
		AllocateLoadBalancerNodePorts: new(false),
	}
	for _, opt := range opts {
		opt(&d)
	}
	if d.Spec.Ports == nil {
		for _, p := range backendPorts {
			d.Spec.Ports = append(d.Spec.Ports, corev1.ServicePort{
				Name: *p.Name, Protocol: *p.Protocol, Port: int32(d.port) + *p.Port - httpPort,
				TargetPort: intstr.FromInt32(*p.Port),
			})
		}
	}
	created, err := l.Kube.CoreV1().Services(d.Namespace).Create(context.Background(), &d.Service,
		metav1.CreateOptions{})
	l.must(err)
	s := &Service{Namespace: d.Namespace, Name: name, Port: d.port, lab: l, families: created.Spec.IPFamilies}
	if len(d.endpoints) > 0 {
		s.SetEndpoints(d.endpoints...)
	}
	return s
}

// Get returns the Service as it is now.
func (s *Service) Get() *corev1.Service {
	s.lab.t.Helper()
	object, err := s.lab.Kube.CoreV1().Services(s.Namespace).Get(context.Background(), s.Name, metav1.GetOptions{})
	s.lab.must(err)
	return object
}

// Edit changes the Service.
func (s *Service) Edit(change func(*corev1.Service)) {
	s.lab.t.Helper()
	s.lab.must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object := s.Get()
		change(object)
		object, err := s.lab.Kube.CoreV1().Services(s.Namespace).Update(context.Background(), object,
			metav1.UpdateOptions{})
		if err == nil {
			s.families = object.Spec.IPFamilies
		}
		return err
	}))
}

// Delete deletes the Service and its EndpointSlices.
func (s *Service) Delete() {
	s.lab.t.Helper()
	s.lab.must(s.lab.Kube.CoreV1().Services(s.Namespace).Delete(context.Background(), s.Name, metav1.DeleteOptions{}))
	s.deleteEndpoints()
}

// OverwriteIngress puts addresses, given as JSON, in the Service's status as k3s's ServiceLB does.
func (l *Lab) OverwriteIngress(s *Service, ingress string) {
	l.t.Helper()
	patch := fmt.Appendf(nil, `{"status":{"loadBalancer":{"ingress":%s}}}`, ingress)
	_, err := l.Kube.CoreV1().Services(s.Namespace).Patch(context.Background(), s.Name, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: "k3s"}, "status")
	l.must(err)
}

// Ingress returns the addresses in the Service's status now, IPv4 first.
func (s *Service) Ingress() []netip.Addr {
	s.lab.t.Helper()
	return IngressOf(s.Get())
}

// IngressOf returns the addresses in a Service's status, IPv4 first. An entry that is no address gives the zero one.
func IngressOf(service *corev1.Service) (addresses []netip.Addr) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addr, _ := netip.ParseAddr(ingress.IP)
		addresses = append(addresses, addr)
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses
}

// Addresses waits until the Service has an address of each of its families, and returns them, IPv4 first. While the
// API server is stopped it returns those last seen.
func (s *Service) Addresses() []netip.Addr {
	s.lab.t.Helper()
	if s.lab.API.process.Running() {
		s.lab.Wait("the addresses of Service "+s.Name, func() error {
			if s.addresses = s.Ingress(); len(s.addresses) != len(s.families) {
				return fmt.Errorf("it has %v, and the conditions %v", s.addresses, s.Get().Status.Conditions)
			}
			return nil
		})
	}
	return s.addresses
}

// WaitReady waits until the Service's Ready condition is true.
func (s *Service) WaitReady() {
	s.lab.t.Helper()
	s.waitCondition("to be ready", func(c metav1.Condition) bool { return c.Status == metav1.ConditionTrue })
}

// WaitCondition waits until the reason and message of the Service's Ready condition have all the parts between them.
func (s *Service) WaitCondition(parts ...string) metav1.Condition {
	s.lab.t.Helper()
	return s.waitCondition(fmt.Sprintf("to say %q", parts), func(c metav1.Condition) bool {
		return containsAll(c.Reason+": "+c.Message, parts)
	})
}

func (s *Service) waitCondition(what string, wanted func(metav1.Condition) bool) metav1.Condition {
	s.lab.t.Helper()
	var c *metav1.Condition
	s.lab.Wait("Service "+s.Name+" "+what, func() error {
		if c = meta.FindStatusCondition(s.Get().Status.Conditions, v1alpha1.ReadyCondition); c == nil {
			return errors.New("it has no Ready condition")
		}
		if !wanted(*c) {
			return fmt.Errorf("Ready is %s, %s: %s", c.Status, c.Reason, c.Message)
		}
		return nil
	})
	return *c
}

// WaitEvent is Lab.WaitEvent for this Service.
func (s *Service) WaitEvent(parts ...string) corev1.Event {
	s.lab.t.Helper()
	return s.lab.WaitEvent("Service", s.Name, parts...)
}
