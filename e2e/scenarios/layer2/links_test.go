package layer2_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const excludeLabel = corev1.LabelNodeExcludeBalancers

func waitLinks(node *lab.Node, want ...string) {
	node.WaitReport(fmt.Sprint("the links ", want), func(status v1alpha1.SpeakerStatus) bool {
		var names []string
		for _, link := range status.Links {
			names = append(names, link.Name)
		}
		slices.Sort(names)
		return slices.Equal(names, want)
	})
}

func TestOneNodeAndItsLinks(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoRoles())
	node := l.Nodes[0]
	node.Label(excludeLabel, "")
	l.StartRoles()
	l.Apply(lab.DefaultPool)
	web := l.Service("web", lab.Endpoints(lab.Ready(node))) // the pod brings a CNI's bridge, with a veth as its port

	l.Story(t, "kubeadm's exclude label does not silence the only node", func(*testing.T) {
		l.Client.Fetch(web)
		web.WaitReady()
	})

	l.Story(t, "a restart of the only speaker breaks no connection", func(*testing.T) {
		conn := l.Client.Dial(web)
		node.Speaker.Restart()
		waitOnlyAnswerFrom(l, l.LAN, web, node.NIC)
		conn.MustEcho()
	})

	l.Story(t, "the only node answers again when its cable is back", func(*testing.T) {
		node.PullCable()
		l.WaitSilence(web.Addresses()...)
		node.PlugCable()
		l.WaitOwner(web, node)
	})

	l.Story(t, "a pool off the node's subnets is answered, with a warning", func(*testing.T) {
		l.Apply(lab.L2Pool("far", "10.78.0.1/32, fd78::1/128"))
		far := l.Service("far", lab.FromPool("far"))
		far.WaitEvent("OffSubnet", "10.78.0.1")
		l.Client.IP("route add 10.78.0.0/24 dev eth0\nroute add fd78::/64 dev eth0")
		l.Client.Fetch(far)
	})

	l.Story(t, "a recreated interface is answered on again", func(*testing.T) {
		node.Recreate()
		node.AddRoutes()
		waitOnlyAnswerFrom(l, l.LAN, web, node.NIC)
		l.Client.Fetch(web)
	})

	l.Story(t, "of two interfaces on one LAN, one answers", func(*testing.T) {
		l.LAN.Plug(node.Host, 61)
		waitLinks(node, "eth0", "eth1")
		waitOnlyAnswerFrom(l, l.LAN, web, node.NIC)
		node.IP("link delete eth1")
		node.NICs = node.NICs[:1]
	})

	l.Story(t, "a CNI's devices are not used, whatever they are called", func(*testing.T) {
		pod := l.AddHost("routed-pod")
		node.IP(`link add overlay up type vxlan id 1 dstport 4789 dev eth0
			address add 10.245.0.1/24 dev overlay
			link add wl0123 up type veth peer name eth0 netns %s`, pod.NamespacePath())
		pod.IP("link set eth0 up")
		node.IP("route add 10.246.0.2/32 dev wl0123")
		// A real interface comes last, so a report that has it was made with the others in place.
		l.AddLAN().Plug(node.Host, 11)
		waitLinks(node, "eth0", "eth1")
	})

	l.Story(t, "an address from DHCPv6 has the subnet of its on-link route", func(t *testing.T) {
		node.IP("address add fd79::11/128 dev eth1\nroute add fd79::/64 dev eth1 proto ra")
		node.WaitReport("the subnet", func(status v1alpha1.SpeakerStatus) bool {
			return slices.Contains(status.Links[1].Addresses, "fd79::11/64")
		})
		l.Apply(lab.L2Pool("leased", "fd79::200/128"))
		leased := l.Service("leased", lab.FromPool("leased"), lab.IPv6Only())
		leased.WaitEvent("nodeAssigned", "fd79::200 on eth1")
		leased.WaitReady()
		if explained := l.Fairlead("explain", "leased"); strings.Contains(explained, "OffSubnet") {
			t.Error(explained)
		}
	})

	l.Story(t, "strict rp_filter on a link without the default route gets a warning", func(*testing.T) {
		node.Sysctl("net.ipv4.conf.eth1.rp_filter", "1")
		node.IP("link set eth1 alias rescan") // a sysctl makes no event, so the speaker would take 10 s to see it
		l.Apply(lab.L2Pool("second", "10.77.1.200/32"))
		l.Service("second", lab.FromPool("second"), lab.IPv4Only())
		node.WaitReport("the warning", func(status v1alpha1.SpeakerStatus) bool {
			return slices.ContainsFunc(status.Warnings, func(w v1alpha1.Note) bool {
				return strings.Contains(w.Fix, "net.ipv4.conf.eth1.rp_filter=2")
			})
		})
	})

	l.Story(t, "when the interface joins a bridge, the bridge answers and its port does not", func(*testing.T) {
		bridge := &lab.NIC{MAC: lab.MAC{0x02, 0x77, 0, 0, 0xbb, 0xbb}}
		node.IP(`link add br0 address %s up type bridge
			address flush dev eth0 scope global
			link set eth0 master br0
			address add %s/24 dev br0
			address add %s/64 dev br0`, bridge.MAC, node.IPv4, node.IPv6)
		node.AddRoutes()
		waitOnlyAnswerFrom(l, l.LAN, web, bridge)
		waitLinks(node, "br0", "eth1")
		waitRecordedOwner(l, web, node, "br0")
		l.Client.Fetch(web)
	})
}

// One socket holds 2,340 groups with Linux's default settings. A veth passes all multicast, so the node's memberships
// are checked as well as its answers.
func TestSlowThousandsOfMulticastGroups(t *testing.T) {
	t.Parallel()
	// A speaker answers for whatever a status lists. With no controller, a few Services can list thousands of
	// addresses, which spares the API server a minute's work.
	const count, each = 4000, 200
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy(), lab.NoRoles())
	l.Apply(lab.L2Pool("many", "fd77::1:0/112") + lab.L2Advertisement("all", ""))
	l.Nodes[0].Speaker.Start()
	var addresses []netip.Addr
	for i := range count / each {
		service := l.Service(fmt.Sprint("s", i), lab.IPv6Only()).Get()
		for range each {
			addr := netip.MustParseAddr(fmt.Sprintf("fd77::1:%x", len(addresses)+1))
			addresses = append(addresses, addr)
			service.Status.LoadBalancer.Ingress = append(service.Status.LoadBalancer.Ingress,
				corev1.LoadBalancerIngress{IP: addr.String()})
		}
		_, err := l.Kube.CoreV1().Services(service.Namespace).UpdateStatus(t.Context(), service, metav1.UpdateOptions{})
		if err != nil {
			t.Fatal(err)
		}
	}
	waitGroups := func(want int) {
		l.WaitUpTo(3*lab.Patience, fmt.Sprint("the node to be in ", want, " of the groups"), func() error {
			got := strings.Count(l.Nodes[0].Run("ip", "-6", "maddress", "show", "dev", "eth0"), "ff02::1:ff01:")
			if got != want {
				return fmt.Errorf("it is in %d", got)
			}
			return nil
		})
	}
	waitGroups(count)

	wire := l.Client.Capture()
	unanswered := map[netip.Addr]bool{}
	for _, addr := range addresses {
		unanswered[addr] = true
	}
	l.Wait("every address to be answered", func() error {
		for _, f := range wire.Frames(func(f lab.Frame) bool { return f.Kind == lab.Answer }) {
			delete(unanswered, f.Address)
		}
		for addr := range unanswered {
			wire.Send(l.Client.QuestionFrame(addr, lab.MAC{}))
		}
		if len(unanswered) > 0 {
			return fmt.Errorf("%d are not", len(unanswered))
		}
		return nil
	})

	l.Kubectl("delete", "service", "s0", "s10")
	waitGroups(count - 2*each)
}
