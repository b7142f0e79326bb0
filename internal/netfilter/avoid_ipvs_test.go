package netfilter

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/cloudflare/ipvs"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// oneService stands in for IPVS, which e2e/kernel has the real thing of. Its real servers are numbered from 0.
type oneService struct {
	ipvs.Client
	servers []ipvs.DestinationExtended
}

func podNumber(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 244, 0, byte(n)}) }

func (k *oneService) Services() ([]ipvs.ServiceExtended, error) {
	return []ipvs.ServiceExtended{{Service: ipvs.Service{Address: serviceAddresses[0]}}}, nil
}

func (k *oneService) Destinations(ipvs.Service) ([]ipvs.DestinationExtended, error) {
	return slices.Clone(k.servers), nil
}

func (k *oneService) UpdateDestination(_ ipvs.Service, d ipvs.Destination) error {
	k.servers[d.Address.As4()[3]].Destination = d
	return nil
}

func TestOnlyTheWeightsThatASpeakerTookAreGivenBack(t *testing.T) {
	kernel, weights := &oneService{servers: make([]ipvs.DestinationExtended, 3)}, ipvsWeights{}
	kubeProxySets := func(n int, weight uint32) {
		kernel.servers[n].Destination = ipvs.Destination{Address: podNumber(n), Weight: weight}
	}
	step := func(what string, dead []int, want ...uint32) {
		t.Helper()
		avoided := map[netip.Addr][]view.PodPort{}
		for _, n := range dead {
			avoided[serviceAddresses[0]] = append(avoided[serviceAddresses[0]], view.PodPort{Address: podNumber(n)})
		}
		if err := weights.setIn(kernel, avoided); err != nil {
			t.Fatal(err)
		}
		for n, s := range kernel.servers {
			if s.Weight != want[n] {
				t.Fatalf("%s: pod %d has the weight %d; want %v", what, n, s.Weight, want)
			}
		}
	}
	for n := range kernel.servers {
		kubeProxySets(n, 1)
	}
	step("two die", []int{0, 1}, 0, 0, 1)
	step("one returns", []int{0}, 0, 1, 1)
	kubeProxySets(0, 1)
	step("kube-proxy restarts", []int{0}, 0, 1, 1)
	step("the others die as it returns", []int{1, 2}, 1, 0, 0)
	step("all are dead", []int{0, 1, 2}, 1, 1, 1)
	step("one returns", []int{0, 1}, 0, 0, 1)
	kubeProxySets(0, 0)
	weights = ipvsWeights{}
	step("kube-proxy drains one, and the speaker restarts", nil, 0, 1, 1)
	step("the one that drains dies", []int{0}, 0, 1, 1)
	step("it returns", nil, 0, 1, 1)
	kubeProxySets(1, 0)
	step("the last that does not drain dies", []int{2}, 0, 0, 1)
}
