package cli_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// oldSpeakers stand in for MetalLB's on the wire, for one IPv4 address.
type oldSpeakers struct {
	service *lab.Service
	address netip.Addr
	// owner is the node that answers, or nil.
	owner atomic.Pointer[lab.Node]
	send  map[*lab.Node]func([]byte) error
}

func startOldSpeakers(l *lab.Lab, service *lab.Service, owner *lab.Node) *oldSpeakers {
	s := &oldSpeakers{service: service, address: service.Ingress()[0], send: map[*lab.Node]func([]byte) error{}}
	for _, node := range l.Nodes {
		s.send[node] = node.Listen(func(f lab.Frame) {
			// A program does not hear what another on its own node sends.
			if s.owner.Load() == node && f.Kind == lab.Question && f.Address == s.address && f.From != node.MAC {
				s.reply(node, f.From, netip.IPv4Unspecified())
			}
		})
	}
	s.owner.Store(owner)
	l.Apply(fmt.Sprintf(`{apiVersion: metallb.io/v1beta1, kind: ServiceL2Status, metadata: {name: l2-old},
  status: {node: %s, serviceNamespace: %s, serviceName: %s}}`, owner.Name, service.Namespace, service.Name))
	return s
}

func (s *oldSpeakers) reply(from *lab.Node, to lab.MAC, target netip.Addr) {
	header := []byte{0x08, 0x06, 0, 1, 0x08, 0x00, 6, 4, 0, 2}
	frame := slices.Concat(to[:], from.MAC[:], header, from.MAC[:], s.address.AsSlice(), to[:], target.AsSlice())
	_ = s.send[from](frame) // A frame that is lost shows as silence.
}

// stop has the owner's speaker stop first. Another then takes over, unless the Service's status has silenced them all.
func (s *oldSpeakers) stop(*lab.Node) {
	first := s.owner.Swap(nil)
	silenced := slices.ContainsFunc(s.service.Get().Status.LoadBalancer.Ingress,
		func(entry corev1.LoadBalancerIngress) bool { return entry.IP == "" })
	if first != nil && !silenced {
		s.reply(first.Others()[0], lab.MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, s.address)
	}
}

func TestMigrationMovesNoAddress(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoInstall(), lab.ExpectDenials())
	l.Shell(fmt.Sprintf("kubectl create namespace metallb-system && kubectl apply -f %s && helm template %s "+
		"--set helm=false | kubectl apply -f - && kubectl wait --for=condition=Established crds --all",
		lab.Path("manifests/crds/metallb.io_servicel2statuses.yaml"), lab.Path("e2e/kind/testdata/metallb")))
	l.Apply(lab.DefaultPool)
	web := l.Service("web", lab.IPv4Only())
	l.OverwriteIngress(web, `[{"ip": "10.77.0.222"}]`)
	// The owner's pod is the last to start.
	owner := l.Nodes[1]
	k := kubelet{t: t, l: l, stopMetalLB: startOldSpeakers(l, web, owner).stop}
	k.workUntil(func() bool { return strings.Count(l.Kubectl("get", "pods", "-A"), "Running") == 3 })
	connections, capture := l.Client.Dial(web), l.LAN.Capture()
	// Fairlead must answer by the time that MetalLB stops.
	stop := k.stopMetalLB
	k.stopMetalLB = func(node *lab.Node) {
		stop(node)
		if !strings.Contains(owner.Speaker.Log(), "msg=answering") {
			t.Errorf("MetalLB's speaker on %s stops before Fairlead answers", node.Name)
		}
	}

	k.run("migrate", "--apply")
	connections.MustEcho()
	l.WaitOwner(web, owner)
	if claimants := capture.Claimants(web.Ingress()[0]); !slices.Equal(claimants, []*lab.Node{owner}) {
		t.Errorf("the address was pointed at %v", claimants)
	}
	if entries := web.Get().Status.LoadBalancer.Ingress; len(entries) != 1 {
		t.Errorf("the status is left with %v", entries)
	}

	started := 0
	k.startMetalLB = func(node *lab.Node) {
		started++
		l.WaitOwner(web, owner)
		if !node.Speaker.Running() {
			t.Errorf("Fairlead's speaker on %s has stopped before MetalLB's starts", node.Name)
		}
	}
	k.run("migrate", "--undo", "--apply")
	connections.MustEcho()
	if started != len(l.Nodes) || owner.Speaker.Running() {
		t.Errorf("%d of MetalLB's speakers have started, and Fairlead's runs: %t", started, owner.Speaker.Running())
	}
}
