package soak

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// snapshot is the cluster at rest, as the API and the network show it.
type snapshot struct {
	round
	nodes       []string
	services    []corev1.Service
	endpoints   []discoveryv1.EndpointSlice
	pools       []v1beta1.IPAddressPool
	l2Statuses  []v1beta1.ServiceL2Status
	bgpStatuses []v1beta1.ServiceBGPStatus
	speakers    []v1alpha1.Speaker
}

func (s *soak) rolesReady() error {
	for _, r := range s.roles() {
		if !r.Running() {
			s.t.Fatalf("%s has exited", r.name)
		}
		if err := r.Probe("/readyz"); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	return nil
}

// settled returns all that is not yet as it should be after a fault.
func (s *soak) settled() error {
	if err := s.rolesReady(); err != nil {
		return err
	}
	if err := s.churn.finish(); err != nil {
		return err
	}
	now, err := s.look()
	if err != nil {
		return err
	}
	err = errors.Join(now.checkServices(), now.checkNetwork(), now.checkTogether(), now.checkStatuses(),
		now.checkPools(), now.checkSpeakers())
	if err != nil {
		return err
	}
	s.anchorAddresses, s.owners = nil, nil
	for _, service := range now.services {
		for _, addr := range lab.IngressOf(&service) {
			if isAnchor(service.Name) {
				s.anchorAddresses = append(s.anchorAddresses, addr)
				s.owners = append(s.owners, fmt.Sprintf("%s at %v", addr, now.answered[addr]))
			}
		}
	}
	s.wireCheck.anchor(s.anchorAddresses)
	return s.trafficCheck.allReachable()
}

func (s *soak) look() (now snapshot, err error) {
	now.round = s.wireCheck.next()
	for _, node := range s.Nodes {
		now.nodes = append(now.nodes, node.Name)
	}
	services, err := s.churn.services.List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return now, err
	}
	endpoints, err := s.churn.slices.List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return now, err
	}
	now.services, now.endpoints = services.Items, endpoints.Items
	var errs [4]error
	now.pools, errs[0] = lab.List[v1beta1.IPAddressPool](s.Lab, poolResource, "")
	now.l2Statuses, errs[1] = lab.List[v1beta1.ServiceL2Status](s.Lab, l2StatusResource, "")
	now.bgpStatuses, errs[2] = lab.List[v1beta1.ServiceBGPStatus](s.Lab, bgpStatusResource, "")
	now.speakers, errs[3] = lab.List[v1alpha1.Speaker](s.Lab, speakerResource, "")
	return now, errors.Join(errs[:]...)
}

func (s snapshot) holders(addr netip.Addr) (services []*corev1.Service) {
	for i := range s.services {
		if slices.Contains(lab.IngressOf(&s.services[i]), addr) {
			services = append(services, &s.services[i])
		}
	}
	return services
}

// eligible returns the nodes that may draw a Service's traffic.
func (s snapshot) eligible(service *corev1.Service) (nodes []string) {
	for _, slice := range s.endpoints {
		if slice.Labels[discoveryv1.LabelServiceName] != service.Name {
			continue
		}
		if service.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal {
			return s.nodes
		}
		for _, endpoint := range slice.Endpoints {
			nodes = withName(nodes, *endpoint.NodeName)
		}
	}
	return nodes
}

// eligibleFor is eligible for an address. Services share one only under the Cluster policy.
func (s snapshot) eligibleFor(addr netip.Addr) (nodes []string) {
	for _, service := range s.holders(addr) {
		if nodes = s.eligible(service); nodes != nil {
			break
		}
	}
	return nodes
}

// offered reports whether a pool lists an address now. A broken pool lists none.
func (s snapshot) offered(addr netip.Addr) bool {
	for _, p := range s.pools {
		for _, text := range p.Spec.Addresses {
			if r, err := netipx.ParseIPRange(text); err == nil && r.Contains(addr) {
				return true
			}
		}
	}
	return false
}

// servable reports whether there is a free address for each of a Service's families.
func (s snapshot) servable(service *corev1.Service) bool {
	free := map[corev1.IPFamily]bool{}
	for _, addr := range wanted(service) {
		taken := slices.ContainsFunc(s.holders(addr), func(other *corev1.Service) bool {
			return other != service && !mayShare(service, other)
		})
		if !taken && s.offered(addr) {
			free[familyOf(addr)] = true
		}
	}
	return len(free) == len(service.Spec.IPFamilies)
}

func (s snapshot) checkServices() (err error) {
	for i := range s.services {
		service := &s.services[i]
		addrs, ready := lab.IngressOf(service), meta.FindStatusCondition(service.Status.Conditions,
			v1alpha1.ReadyCondition)
		announced := len(addrs) > 0 && !slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
			return s.eligibleFor(addr) == nil
		})
		served := announced && s.eligible(service) != nil
		unasked := func(addr netip.Addr) bool { return !slices.Contains(wanted(service), addr) }
		var wrong string
		switch {
		case slices.ContainsFunc(addrs, unasked) && s.servable(service):
			wrong = "holds what it does not ask for, and could have what it does"
		case service.Spec.Type != corev1.ServiceTypeLoadBalancer:
			if ready != nil {
				wrong = "is no LoadBalancer, but has our condition"
			}
		case len(addrs) != len(service.Spec.IPFamilies) && (len(addrs) > 0 || s.servable(service)):
			wrong = "lacks an address"
		case ready == nil || (ready.Status == metav1.ConditionTrue) != served || ready.Reason == "Announcing":
			wrong = "has the wrong condition"
		case announced && service.Annotations[v1alpha1.ProvisionalAnnotation] != "":
			wrong = "is announced, but still provisional"
		}
		if wrong != "" {
			err = errors.Join(err,
				fmt.Errorf("%s %s: it has %v, %v and %+v", service.Name, wrong, addrs, service.Annotations, ready))
		}
	}
	return err
}

// checkNetwork wants exactly one owner for each address that is to be announced, and none for any other.
func (s snapshot) checkNetwork() (err error) {
	for _, p := range pools {
		for _, addr := range p.addresses() {
			var mayAnswer, mustRoute []string
			if p.l2 {
				mayAnswer = s.eligibleFor(addr)
			}
			if p.bgp {
				mustRoute = s.eligibleFor(addr)
			}
			at := s.answered[addr]
			if len(at) != min(1, len(mayAnswer)) || len(at) == 1 && !slices.Contains(mayAnswer, at[0]) {
				err = errors.Join(err, fmt.Errorf("%s is at %v, and should be at one of %v", addr, at, mayAnswer))
			}
			if !slices.Equal(s.routed[addr], mustRoute) {
				err = errors.Join(err,
					fmt.Errorf("%s is routed through %v, and should be through %v", addr, s.routed[addr], mustRoute))
			}
		}
	}
	return err
}

// checkTogether wants a Service's two addresses on one node, where both are announced on layer 2.
func (s snapshot) checkTogether() (err error) {
	for i := range s.services {
		addrs := lab.IngressOf(&s.services[i])
		if len(addrs) != 2 {
			continue
		}
		if a, b := s.answered[addrs[0]], s.answered[addrs[1]]; a != nil && b != nil && !slices.Equal(a, b) {
			err = errors.Join(err, fmt.Errorf("%s has %v at %v and %v", s.services[i].Name, addrs, a, b))
		}
	}
	return err
}

// checkStatuses wants the status objects to say what the network does, and nothing more.
func (s snapshot) checkStatuses() (err error) {
	var want, got []string
	for _, service := range s.services {
		for _, addr := range lab.IngressOf(&service) {
			for _, node := range s.answered[addr] {
				want = append(want, fmt.Sprintf("ServiceL2Status of %s on %s for %s", service.Name, node, addr))
			}
			for _, node := range s.routed[addr] {
				want = append(want, fmt.Sprintf("ServiceBGPStatus of %s on %s", service.Name, node))
			}
		}
	}
	for _, object := range s.l2Statuses {
		status := object.Status
		for _, addr := range status.Addresses {
			got = append(got, fmt.Sprintf("ServiceL2Status of %s on %s for %s", status.ServiceName, status.Node, addr))
		}
		if len(status.Addresses) == 0 {
			got = append(got, "ServiceL2Status "+object.Name)
		}
	}
	for _, object := range s.bgpStatuses {
		got = append(got, fmt.Sprintf("ServiceBGPStatus of %s on %s", object.Status.ServiceName, object.Status.Node))
	}
	for _, status := range want {
		if !slices.Contains(got, status) {
			err = errors.Join(err, errors.New("there is no "+status))
		}
	}
	for i, status := range got {
		if !slices.Contains(want, status) || slices.Contains(got[:i], status) {
			err = errors.Join(err, errors.New("an orphan: "+status))
		}
	}
	return err
}

func (s snapshot) checkPools() (err error) {
	for _, p := range []pool{lan, routed, pinned} {
		i := slices.IndexFunc(s.pools, func(object v1beta1.IPAddressPool) bool { return object.Name == p.name })
		if i < 0 {
			return fmt.Errorf("there is no pool %s", p.name)
		}
		assigned := slices.DeleteFunc(p.addresses(), func(addr netip.Addr) bool { return s.holders(addr) == nil })
		if status := s.pools[i].Status; status.AssignedIPv4+status.AssignedIPv6 != int64(len(assigned)) {
			err = errors.Join(err, fmt.Errorf("pool %s has given out %v, and says %+v", p.name, assigned, status))
		}
	}
	return err
}

func (s snapshot) checkSpeakers() (err error) {
	if len(s.speakers) != len(s.nodes) {
		return fmt.Errorf("there are %d Speakers for %d nodes", len(s.speakers), len(s.nodes))
	}
	for _, speaker := range s.speakers {
		status := speaker.Status
		up := len(status.Peers) == 1 && status.Peers[0].State == v1alpha1.PeerEstablished && status.Peers[0].BFD == "Up"
		if !up || len(status.Conflicts)+len(status.Warnings) > 0 {
			err = errors.Join(err, fmt.Errorf("%s has the peers %+v, conflicts %v and warnings %v",
				speaker.Name, status.Peers, status.Conflicts, status.Warnings))
		}
	}
	return err
}
