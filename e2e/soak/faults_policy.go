package soak

import (
	"fmt"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// In each of these faults the speakers' tests fail or their signs are bad, while clients get through.

// threeRounds is long enough for three rounds of the speakers' tests.
const threeRounds = 9 * time.Second

// restartKubeProxy leaves the rules in place, as an upgrade does. It hits the owner of the anchor that admits no test.
func (s *soak) restartKubeProxy() (undo func()) {
	node := s.Owner(s.anchor("guarded").Service)
	s.quieten()
	node.StopKubeProxy()
	s.holdsNoFault()
	node.StartKubeProxy()
	s.churn.resume()
	return func() {}
}

func (s *soak) loseFrames() (undo func()) {
	s.quieten()
	undo = s.LAN.Lose(20)
	s.holdsNoFault()
	return undo
}

// refuseTests acts as policies that admit only clients to every Service, and returns once no test has got through for
// long enough to make the nodes Unproven.
func (s *soak) refuseTests() (undo func()) {
	s.quieten()
	var ipv4, ipv6 []string
	for _, node := range s.Nodes {
		ipv4, ipv6 = append(ipv4, node.IPv4.String()), append(ipv6, node.IPv6.String())
	}
	for _, node := range s.Nodes {
		node.Nft(`table inet netpol { chain forward {
			type filter hook forward priority filter - 1
			ip saddr { %s } ct status dnat drop
			ip6 saddr { %s } ct status dnat drop
		}; }`, strings.Join(ipv4, ", "), strings.Join(ipv6, ", "))
	}
	s.holdsNoFault()
	return func() {
		for _, node := range s.Nodes {
			node.Nft("delete table inet netpol")
		}
	}
}

func (s *soak) stopKubernetesUnderPolicy() (undo func()) {
	admit := s.refuseTests()
	start := s.stopKubernetes()
	return func() {
		start()
		admit()
	}
}

// upgradeUnderPolicy may move addresses: with the pod template unchanged, the speaker cannot tell that another follows.
func (s *soak) upgradeUnderPolicy() (undo func()) {
	admit := s.refuseTests()
	_, speaker := s.anchorOwner()
	s.upgrade(speaker)
	s.holdsNoFault()
	return admit
}

// holdsNoFault wants every anchor Ready, and no fault reported, for three rounds. The churn must be paused, since its
// Services do fail where kube-proxy is behind.
func (s *soak) holdsNoFault() {
	s.Holds(threeRounds, "no fault", func() error {
		s.mustHold()
		speakers, err := lab.List[v1alpha1.Speaker](s.Lab, speakerResource, "")
		for _, speaker := range speakers {
			if faults := speaker.Status.Faults; len(faults) > 0 {
				return fmt.Errorf("%s reports %+v", speaker.Name, faults)
			}
		}
		for _, service := range s.trafficCheck.services() {
			if isAnchor(service.Name) && !isReady(service) {
				return fmt.Errorf("%s has %+v", service.Name, service.Status.Conditions)
			}
		}
		return err
	})
}
