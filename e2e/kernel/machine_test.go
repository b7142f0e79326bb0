package kernel_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// A machine holds one node and the switch that the node is cabled to. With a wrapper it is a virtual machine, and
// without one a network namespace. The test works in it through the agent.
//
//	lab's LANs ── eth0, eth1 ── switch ── port0, port1 ── node: eth0, eth1
type machine struct {
	*lab.Lab
	// node is the lab's record of the node inside. Its cables are those of the whole machine.
	node *lab.Node
	// namespace is the node's, in the machine, and port is where its eth0 is plugged in.
	namespace, port string
	t               *testing.T
}

const speakerHealthPort, kubeProxyHealthPort = 17472, 10256

// newLab returns a lab of one ordinary node, whose speakers are patient: an emulated kernel can take seconds over a
// probe.
func newLab(t *testing.T) *lab.Lab {
	return lab.New(t, lab.Nodes(1), lab.LongLeases(), lab.SpeakerFlags("--probe-interval=800ms", "--probe-misses=10"))
}

// prefer has a node preferred for every address of a pool.
func prefer(l *lab.Lab, pool string, node *lab.Node) {
	l.Apply(lab.L2Advertisement(pool,
		"ipAddressPools: ["+pool+"], preferredNodeSelectors: [{weight: 50, preference: "+lab.OnlyNode(node)+"}]"))
}

// secondPortMAC is the address of the node's eth1. Its eth0 has the one that the lab knows the node by.
var secondPortMAC = lab.MAC{0x02, 0x77, 0, 0, 0xbb, 1}

// newMachine adds a node to the lab, on both LANs, and moves it into a machine. Nothing runs on the node yet.
func newMachine(t *testing.T, l *lab.Lab, second *lab.LAN) *machine {
	m := &machine{Lab: l, node: l.AddNode(), namespace: "node", port: "port0", t: t}
	host := m.node.Host
	m.node.StopKubeProxy()
	second.Plug(host, 12)
	// The addresses belong to the node inside.
	for i, nic := range host.NICs {
		host.IP("address flush dev %s\nlink set %[1]s address 02:77:00:00:aa:0%d", nic.Interface, i)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	agent := host.Process("agent", self, agentArgument)
	if *wrapper != "" {
		for i := range host.NICs {
			host.IP(`tuntap add tap%d mode tap
				link add uplink%[1]d up type bridge mcast_snooping 0
				link set tap%[1]d master uplink%[1]d up
				link set eth%[1]d master uplink%[1]d`, i)
		}
		agent.Command = append([]string{*wrapper}, agent.Command...)
		agent.Env = []string{"STOCK_KERNEL_TAPS=tap0 tap1", "STOCK_KERNEL_MIB=2048"}
	}
	host.NICs = append(host.NICs, &lab.NIC{MAC: secondPortMAC})
	agent.Start()
	l.WaitUpTo(5*lab.Patience, "the machine to start", func() error {
		if !agent.Running() {
			t.Fatal("the machine has stopped")
		}
		_, err := m.try("true")
		return err
	})
	t.Cleanup(func() { m.reportLogs(t) })
	if *wrapper != "" {
		// An emulator then translates a program's code once, and not at each start.
		m.onSwitch("sysctl kernel.randomize_va_space=0")
	}
	m.prepareNode()
	return m
}

// addNeighbour adds another node to the lab, and moves it into the same machine, on the first LAN.
func (m *machine) addNeighbour() *machine {
	n := &machine{Lab: m.Lab, node: m.AddNode(), namespace: "neighbour", port: "port2", t: m.t}
	n.node.StopKubeProxy()
	n.node.PullCable()
	n.onSwitch("ip netns add neighbour")
	n.prepareNode()
	n.onSwitch(`ip link add port2 index 9002 master switch up type veth peer name eth0 address %s netns neighbour
		bridge vlan add dev port2 vid %s`, n.node.MAC, firstUntagged)
	n.addAddresses("", "eth0")
	return n
}

func (m *machine) prepareNode() {
	m.onNode(`ip link set lo up
		sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv6.conf.default.accept_dad=0 \
			net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.default.rp_filter=0 \
			net.ipv4.conf.all.send_redirects=0 net.ipv4.conf.default.send_redirects=0`)
}

// addPod gives the node its pod as Calico does, on a routed veth, and routes to the other nodes' pods.
func (m *machine) addPod() {
	var routes strings.Builder
	for _, other := range m.node.Others() {
		fmt.Fprintf(&routes, "route add 10.244.%[1]d.0/24 via %[2]s\nroute add fd44:%[1]d::/64 via %[3]s\n",
			other.IPv4.As4()[3], other.IPv4, other.IPv6)
	}
	m.onSwitch("ip netns add pod-on-%s", m.node)
	m.onNode(`ip -batch - <<-NODE
		link add calipod up type veth peer name eth0 netns pod-on-%[1]s
		address add fe80::1/64 dev calipod
		route add 10.244.%[2]d.2 dev calipod
		route add fd44:%[2]d::2 dev calipod
		%[3]s
		NODE
		ip -n pod-on-%[1]s -batch - <<-POD
		link set eth0 up
		address add 10.244.%[2]d.2/32 dev eth0
		address add fd44:%[2]d::2/128 dev eth0 nodad
		route add default via 169.254.1.1 dev eth0 onlink
		route add ::/0 via fe80::1 dev eth0
		POD
		sysctl -q net.ipv4.conf.calipod.proxy_arp=1 net.ipv4.neigh.calipod.proxy_delay=0 net.ipv4.conf.all.rp_filter=2
		nft -f - <<-RULES
		table inet calico { chain forward {
			type filter hook forward priority 0
			ct state invalid drop
		}; }
		RULES`, m.node, m.node.IPv4.As4()[3], &routes)
	_, err := m.post("/pod/"+m.node.Name, "")
	m.must(err)
}

// startSpeaker does not wait for it.
func (m *machine) startSpeaker() { m.start("speaker", m.node.Speaker.CommandLine()) }

func (m *machine) waitHealthy(port uint16, path string) {
	m.WaitUpTo(5*lab.Patience, fmt.Sprint("port ", port, " of ", m.node), func() error {
		_, err := m.Control.Get(netip.AddrPortFrom(m.node.IPv4, port), path)
		return err
	})
}

// must fails the present story at once, which t, being the whole test's, could not.
func (m *machine) must(err error) {
	m.WaitUpTo(0, "a step in the machine", func() error { return err })
}

// try runs a shell script on the machine's switch, and returns what it printed.
func (m *machine) try(script string) (string, error) { return m.post("/script", script) }

func (m *machine) post(path, body string) (string, error) {
	dial := func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = m.Control.Do(func() (err error) {
			conn, err = (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: true}
	client := http.Client{Timeout: 2 * lab.Patience, Transport: transport}
	response, err := client.Post("http://"+agentAddress+agentPort+path, "text/plain", strings.NewReader(body))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	out, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s\n%s", body, out)
	}
	return string(out), err
}

// onSwitch is try for a script that must succeed.
func (m *machine) onSwitch(format string, args ...any) (out string) {
	var err error
	m.Wait("the agent", func() error {
		// A script that never arrived can be sent again.
		out, err = m.try(fmt.Sprintf(format, args...))
		if failure := new(net.OpError); errors.As(err, &failure) && failure.Op == "dial" {
			return err
		}
		return nil
	})
	m.must(err)
	return out
}

// onNode is onSwitch, on the node.
func (m *machine) onNode(format string, args ...any) string {
	return m.onSwitch("ip netns exec %s sh -e <<'SCRIPT'\n%s\nSCRIPT", m.namespace, fmt.Sprintf(format, args...))
}

// kill ends a program that start has started.
func (m *machine) kill(name string) {
	m.onSwitch(`kill -KILL "$(cat %s/%s-%s.pid)"`, m.Dir, m.namespace, name)
}

// stopSpeaker ends the speaker as a kubelet would, and waits until it has gone.
func (m *machine) stopSpeaker() {
	m.onSwitch(`pid=$(cat %s/%s-speaker.pid)
		kill "$pid"
		while [ -e "/proc/$pid/exe" ]; do sleep 0.2; done`, m.Dir, m.namespace)
}

// start starts a program on the node. Collecting garbage and vector instructions are both slow under emulation.
func (m *machine) start(name string, command []string) {
	m.onNode(`cd %s
		GOGC=800 GODEBUG=cpu.all=off %[3]s >>%[2]s.log 2>&1 </dev/null &
		echo $! >%[2]s.pid`, m.Dir, m.namespace+"-"+name, strings.Join(command, " "))
}

// copyCredentials puts the kubeconfigs, and the certificate that they name, where the programs expect them.
func (m *machine) copyCredentials() {
	m.node.Speaker.Kubeconfig = m.node.Speaker.NewKubeconfig()
	for _, path := range []string{m.node.Speaker.Kubeconfig, m.API.Kubeconfig, filepath.Join(m.Dir, "api.crt")} {
		text, err := os.ReadFile(path)
		m.must(err)
		m.onSwitch("mkdir -p %s\n[ -e %s ] || cat >%[2]s <<'FILE'\n%s\nFILE", m.Dir, path, text)
	}
}

func (m *machine) reportLogs(t *testing.T) {
	if t.Failed() {
		m.node.PlugCable()
		out, err := m.try("cd " + m.Dir + "; ip -n node -brief address; tail -n 60 *speaker.log; tail *proxy.log")
		t.Logf("in the machine (error: %v):\n%s", err, out)
	}
}

// How a port of the switch carries the lab's LANs.
const (
	firstUntagged  = "10 pvid untagged"
	secondUntagged = "20 pvid untagged"
	firstTagged    = "10"
	secondTagged   = "20"
)

// A wiring is a way to connect the node to the switch.
type wiring struct {
	// ports has the VLANs of the switch's port0 and port1.
	ports [2][]string
	// links are commands of ip(8), one a line, that build on the node's eth0 and eth1.
	links string
	// top is the link that gets the node's addresses.
	top string
}

// wire takes the node's links away, and builds others. Its programs run on.
func (m *machine) wire(w wiring) {
	script := `for link in br0 bond0 red eth0 eth1; do ip -n node link delete $link 2>/dev/null || true; done` + "\n"
	for i, mac := range []lab.MAC{m.node.MAC, secondPortMAC} {
		// With an index unlike its peer's, a veth reports a change of carrier at once.
		script += fmt.Sprintf("ip link add port%d index 900%[1]d master switch up type veth "+
			"peer name eth%[1]d address %s netns node\n", i, mac)
		for _, vlan := range w.ports[i] {
			script += fmt.Sprintf("bridge vlan add dev port%d vid %s\n", i, vlan)
		}
	}
	m.onSwitch("%s", script)
	m.addAddresses(w.links, w.top)
}

// addAddresses builds some links, and gives the node its addresses and routes on one.
func (m *machine) addAddresses(links, top string) {
	m.onNode(`ip -batch - <<-LINKS
		%s
		link set %s up
		address add %s/24 dev %[2]s
		address add %[4]s/64 dev %[2]s
		route add default via %[5]s
		route add ::/0 via %[6]s
		LINKS`, links, top, m.node.IPv4, m.node.IPv6, m.Gateway.IPv4, m.Gateway.IPv6)
}
