package diagnose

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// delivery says what keeps traffic that has reached a node from reaching a Service. That is kube-proxy's part, so the
// roles do not look at it, but to a user it is the same silence.
func (s *Snapshot) delivery(ctx context.Context, service *corev1.Service) ([]Note, error) {
	own, err := s.api.Builtin().EndpointSlices(service.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name,
	})
	notes := unservedPorts(service, own.Items)
	if ranges := service.Spec.LoadBalancerSourceRanges; len(ranges) > 0 {
		notes = append(notes, Note{
			SourcesLimited, "kube-proxy drops traffic that is not from " + some(ranges),
			"if a client is elsewhere, add its address to spec.loadBalancerSourceRanges",
		})
	}
	return notes, err
}

// checkPorts reads the Services and their endpoints again, since the roles' views of them have no port names.
func (s *Snapshot) checkPorts(ctx context.Context) ([]Finding, error) {
	services, err := s.api.Builtin().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	all, err := s.api.Builtin().EndpointSlices(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		LabelSelector: "!" + corev1.IsHeadlessService,
	})
	byService := map[view.Key][]discoveryv1.EndpointSlice{}
	for _, slice := range all.Items {
		key := view.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		byService[key] = append(byService[key], slice)
	}
	var findings []Finding
	for i, service := range services.Items {
		if key := (view.Key{Namespace: service.Namespace, Name: service.Name}); s.Mirror.Service(key) != nil {
			for _, note := range unservedPorts(&services.Items[i], byService[key]) {
				findings = append(findings, Finding{config.Error, serviceObject(key), note})
			}
		}
	}
	return findings, err
}

// unservedPorts finds the ports that a Service's endpoints lack. With no endpoint at all, its verdict says enough.
func unservedPorts(service *corev1.Service, endpoints []discoveryv1.EndpointSlice) []Note {
	var served []discoveryv1.EndpointPort
	populated := false
	for _, slice := range endpoints {
		if len(slice.Endpoints) > 0 {
			served, populated = append(served, slice.Ports...), true
		}
	}
	var notes []Note
	for _, port := range service.Spec.Ports {
		if !populated || slices.ContainsFunc(served, func(p discoveryv1.EndpointPort) bool {
			return ptr.Deref(p.Name, "") == port.Name && ptr.Deref(p.Protocol, corev1.ProtocolTCP) == port.Protocol
		}) {
			continue
		}
		fix := fmt.Sprintf("set targetPort to a number, or to the name of a %s port of the pods' containers: "+
			"kubectl -n %s edit service %s", port.Protocol, service.Namespace, service.Name)
		if len(service.Spec.Selector) == 0 {
			fix = fmt.Sprintf("give its EndpointSlice a %s port with the name %q", port.Protocol, port.Name)
		}
		notes = append(notes, Note{
			PortNotServed,
			fmt.Sprintf("no endpoint has the target %q of port %d/%s, so kube-proxy refuses connections to it",
				port.TargetPort.String(), port.Port, port.Protocol), fix,
		})
	}
	return notes
}
