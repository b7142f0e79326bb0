package kernel_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// kernelLab has an ordinary node, and one in a machine that is preferred for every address on layer 2.
type kernelLab struct {
	*machine
	other  *lab.Node
	second *lab.LAN
	web    *lab.Service
}

const (
	activeBackup = "link add bond0 type bond mode active-backup miimon 100\n"
	balanceALB   = "link add bond0 type bond mode balance-alb miimon 100\n"
	bondPorts    = "link set eth0 master bond0\nlink set eth1 master bond0\nlink set bond0 up\n"
)

var (
	plain = wiring{ports: [2][]string{{firstUntagged}}, top: "eth0"}
	// Each of these two has both ports on the first LAN.
	untaggedPair = [2][]string{{firstUntagged}, {firstUntagged}}
	taggedPair   = [2][]string{{firstTagged}, {firstTagged}}
)

// A boot is costly under emulation, so every story shares one. Each wires the node afresh, and needs no other.
func TestLinks(t *testing.T) {
	k := newKernelLab(t)
	k.Story(t, "a VLAN", k.vlan)
	k.Story(t, "an active-backup bond", func(*testing.T) {
		k.bond(wiring{untaggedPair, activeBackup + bondPorts, "bond0"})
	})
	k.Story(t, "a balance-alb bond", func(*testing.T) {
		k.bond(wiring{untaggedPair, balanceALB + bondPorts, "bond0"})
	})
	k.Story(t, "a VLAN on a bond in a bridge", func(*testing.T) {
		k.bond(wiring{taggedPair, activeBackup + bondPorts + `link add br0 type bridge
			link add link bond0 name bond0.10 master br0 up type vlan id 10`, "br0"})
	})
	k.Story(t, "BGP in a VRF", k.vrf)
}

func newKernelLab(t *testing.T) *kernelLab {
	l := newLab(t)
	k := &kernelLab{other: l.Nodes[0], second: l.AddLAN()}
	k.second.Plug(l.Gateway, 1)
	k.machine = newMachine(t, l, k.second)
	k.wire(plain)
	k.copyCredentials()
	k.start("kube-proxy", k.node.KubeProxyCommand("nftables"))
	k.startSpeaker()
	l.Apply(lab.L2Pool("lan", "10.77.0.200-10.77.0.209, fd77::200-fd77::209"))
	prefer(l, "lan", k.node)
	k.web = l.Service("web", lab.FromPool("lan"))
	k.waitHealthy(speakerHealthPort, "/readyz")
	k.waitHealthy(kubeProxyHealthPort, "/healthz")
	return k
}

// mustServe waits until the machine's node answers on this link, with nothing to report, and a new client gets through.
func (k *kernelLab) mustServe(link string) {
	k.node.WaitReport("the addresses on "+link+", and no conflict or warning", func(s v1alpha1.SpeakerStatus) bool {
		announces := func(l v1alpha1.Link) bool { return l.Name == link && len(l.Announced) >= 2 }
		return slices.ContainsFunc(s.Links, announces) && len(s.Conflicts)+len(s.Warnings) == 0
	})
	k.WaitOwner(k.web, k.node)
	k.Client.IP("neighbour flush dev eth0")
	k.Client.Fetch(k.web)
	k.web.WaitReady()
	k.other.WaitReport("no conflict or warning", func(s v1alpha1.SpeakerStatus) bool {
		return len(s.Conflicts)+len(s.Warnings) == 0
	})
}

// mustFailOver takes the machine off the LAN and back. The client must hear both nodes' announcements.
func (k *kernelLab) mustFailOver() {
	k.Client.Fetch(k.web)
	k.mustMoveTo(k.other, k.node.PullCable)
	k.mustMoveTo(k.node, k.node.PlugCable)
}

func (k *kernelLab) mustMoveTo(node *lab.Node, cause func()) {
	wire := k.Client.Capture()
	defer wire.Stop()
	cause()
	k.WaitOwner(k.web, node)
	for _, addr := range k.web.Addresses() {
		wire.WaitFrame("an announcement of "+addr.String()+" by "+node.Name, func(f lab.Frame) bool {
			isNodes := slices.ContainsFunc(node.NICs, func(nic *lab.NIC) bool { return nic.MAC == f.At })
			return f.Kind == lab.Announcement && f.Address == addr && isNodes
		})
	}
	k.Client.Fetch(k.web)
}

func (k *kernelLab) vlan(t *testing.T) {
	k.wire(wiring{[2][]string{{firstTagged, secondTagged}}, `link set eth0 up
		link add link eth0 name eth0.10 type vlan id 10
		link add link eth0 name eth0.20 up type vlan id 20
		address add 10.77.1.12/24 dev eth0.20
		address add fd77:1::12/64 dev eth0.20`, "eth0.10"})
	k.mustServe("eth0.10")
	for _, addr := range k.web.Addresses() {
		if answers := k.second.Ask(addr); len(answers) > 0 {
			t.Errorf("the other VLAN heard %v", answers)
		}
	}
	k.mustFailOver()
}

// bond takes each port's carrier away in turn, so that one of the two times it is the port in use.
func (k *kernelLab) bond(w wiring) {
	k.wire(w)
	k.mustServe(w.top)
	connections, wire := k.Client.Dial(k.web), k.LAN.Capture()
	for _, port := range []string{"port0", "port1"} {
		k.onSwitch("ip link set %s down", port)
		k.waitPortsUp(1)
		// These find the node by what the client had cached, and mustServe by a new question.
		connections.MustEcho()
		k.mustServe(w.top)
		k.onSwitch("ip link set %s up", port)
		k.waitPortsUp(2)
	}
	k.Keeps(lab.Settling, k.web, k.node)
	connections.MustEcho()
	wire.MustNotHaveMoved(k.web, k.node)
	for _, event := range k.Events("Service", k.web.Name) {
		if strings.Contains(event.Reason, "Conflict") {
			k.must(fmt.Errorf("a port of the bond was taken for another host: %s", event.Message))
		}
	}
	connections.Close()
	k.mustFailOver()
}

func (k *kernelLab) waitPortsUp(want int) {
	k.Wait(fmt.Sprint("the bond to have ", want, " ports up"), func() error {
		links := k.onSwitch("ip -n node -details link show master bond0")
		if strings.Count(links, "mii_status UP") != want {
			return errors.New(links)
		}
		return nil
	})
}

// The node's main table reaches the router too, by the first LAN, so the next hop shows which table the session used.
func (k *kernelLab) vrf(*testing.T) {
	k.wire(wiring{[2][]string{{firstUntagged}, {secondUntagged}}, `link add red up type vrf table 100
		link set eth1 master red up
		address add 10.77.1.12/24 dev eth1
		address add fd77:1::12/64 dev eth1
		route add default via 10.77.1.1 vrf red
		route add ::/0 via fd77:1::1 vrf red`, "eth0"})
	router := k.Gateway.AddRouter(lab.BIRD)
	router.Start(vrfRouter)
	routed := lab.L2Pool("routed", "10.77.8.1, fd77:8::1") +
		lab.BGPObject("BGPAdvertisement", "routed", "ipAddressPools: [routed]") +
		lab.BGPObject("BFDProfile", "slow", "transmitInterval: 1000, receiveInterval: 1000, detectMultiplier: 20")
	peers := map[string]string{"four": "10.77.1.1", "six": `"fd77:1::1"`}
	for name, address := range peers {
		routed += lab.BGPObject("BGPPeer", name, "myASN: 64601, peerASN: 64600, vrf: red, bfdProfile: slow, "+
			"peerAddress: "+address+", nodeSelectors: ["+lab.OnlyNode(k.node)+"]")
	}
	k.Apply(routed)
	api := k.Service("api", lab.FromPool("routed"))
	for name := range peers {
		k.node.WaitBFD(name, "Up", "")
	}
	inVRF := k.node.On(k.second)
	for i, hop := range []netip.Addr{inVRF.IPv4, inVRF.IPv6} {
		prefix := lab.HostPrefix(api.Addresses()[i])
		k.Wait("a route through the VRF", func() error { return router.HasNextHops(prefix, hop) })
	}
	api.WaitReady()
	k.Client.Fetch(api)

	k.Delete(routed)
	router.WaitReaches(api)
	api.Delete()
}

const vrfRouter = `router id 10.77.1.1;
protocol device {}
protocol kernel { ipv4 { export where source = RTS_BGP; }; }
protocol kernel { ipv6 { export where source = RTS_BGP; }; }
protocol bfd { interface "*" { interval 1 s; multiplier 20; }; }
template bgp node { local as 64600; passive; bfd; error wait time 1, 2; }
protocol bgp four from node { neighbor 10.77.1.12 as 64601; ipv4 { import all; export none; }; }
protocol bgp six from node { neighbor fd77:1::12 as 64601; ipv6 { import all; export none; }; }
`
