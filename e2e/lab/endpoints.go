package lab

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Endpoint is a node's pod in some state, or with a nil node, the backend host.
type Endpoint struct {
	node                 *Node
	serving, terminating bool
}

// Ready is a pod that passes its readiness probe.
func Ready(node *Node) Endpoint { return Endpoint{node: node, serving: true} }

// Terminating is a pod that has been deleted, and still serves.
func Terminating(node *Node) Endpoint { return Endpoint{node: node, serving: true, terminating: true} }

// NotReady is a pod that fails its readiness probe.
func NotReady(node *Node) Endpoint { return Endpoint{node: node} }

var backendPorts = []discoveryv1.EndpointPort{
	{Name: new("http"), Protocol: new(corev1.ProtocolTCP), Port: new(int32(httpPort))},
	{Name: new("tcp-echo"), Protocol: new(corev1.ProtocolTCP), Port: new(int32(echoPort))},
	{Name: new("udp-echo"), Protocol: new(corev1.ProtocolUDP), Port: new(int32(echoPort))},
}

// SetEndpoints writes the Service's EndpointSlices, one for each family, as the controller manager would.
func (s *Service) SetEndpoints(endpoints ...Endpoint) {
	s.lab.t.Helper()
	client := s.lab.Kube.DiscoveryV1().EndpointSlices(s.Namespace)
	for _, slice := range s.lab.EndpointSlices(s.Name, s.families, endpoints...) {
		_, err := client.Update(context.Background(), slice, metav1.UpdateOptions{})
		if apierrors.IsNotFound(err) {
			_, err = client.Create(context.Background(), slice, metav1.CreateOptions{})
		}
		s.lab.must(err)
	}
}

// EndpointSlices returns those that SetEndpoints would write. Once the nodes have their pods, any goroutine may call
// it.
func (l *Lab) EndpointSlices(service string, families []corev1.IPFamily, endpoints ...Endpoint,
) (all []*discoveryv1.EndpointSlice) {
	for _, family := range families {
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Name:   service + "-" + strings.ToLower(string(family)),
				Labels: map[string]string{discoveryv1.LabelServiceName: service},
			},
			AddressType: discoveryv1.AddressType(family),
			Ports:       backendPorts,
		}
		for _, e := range endpoints {
			slice.Endpoints = append(slice.Endpoints, l.endpoint(e, family))
		}
		all = append(all, slice)
	}
	return all
}

func (l *Lab) endpoint(e Endpoint, family corev1.IPFamily) discoveryv1.Endpoint {
	l.t.Helper()
	endpoint := discoveryv1.Endpoint{Conditions: discoveryv1.EndpointConditions{
		Ready: new(e.serving && !e.terminating), Serving: &e.serving, Terminating: &e.terminating,
	}}
	addr, ipv6 := l.Backend.IPv4, l.Backend.IPv6
	if e.node != nil {
		endpoint.NodeName = &e.node.Name
		addr, ipv6 = e.node.podAddresses()
	}
	if family == corev1.IPv6Protocol {
		addr = ipv6
	}
	endpoint.Addresses = []string{addr.String()}
	return endpoint
}

func (s *Service) deleteEndpoints() {
	s.lab.t.Helper()
	s.lab.must(s.lab.Kube.DiscoveryV1().EndpointSlices(s.Namespace).DeleteCollection(context.Background(),
		metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + s.Name}))
}
