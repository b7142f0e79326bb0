package kernel_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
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
	// namespace is the node's, in the machine.
	namespace string
	t         *testing.T
}

// secondPortMAC is the address of the node's eth1. Its eth0 has the one that the lab knows the node by.
var secondPortMAC = lab.MAC{0x02, 0x77, 0, 0, 0xbb, 1}

// newMachine adds a node to the lab, on both LANs, and moves it into a machine. Nothing runs on the node yet.
func newMachine(t *testing.T, l *lab.Lab, second *lab.LAN) *machine {
	m := &machine{Lab: l, node: l.AddNode(), namespace: "node", t: t}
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
		agent.Command, agent.Env = append([]string{*wrapper}, agent.Command...), []string{"STOCK_KERNEL_TAPS=tap0 tap1"}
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
	t.Cleanup(m.reportLogs)
	m.prepareNode()
	return m
}

// addNeighbour adds another node to the lab, and moves it into the same machine, on the first LAN.
func (m *machine) addNeighbour() *machine {
	n := &machine{Lab: m.Lab, node: m.AddNode(), namespace: "neighbour", t: m.t}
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

// must fails the present story at once, which t, being the whole test's, could not.
func (m *machine) must(err error) {
	m.WaitUpTo(0, "a step in the machine", func() error { return err })
}

// try runs a shell script on the machine's switch, and returns what it printed.
func (m *machine) try(script string) (string, error) {
	dial := func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = m.Control.Do(func() (err error) {
			conn, err = (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: true}
	client := http.Client{Timeout: 2 * lab.Patience, Transport: transport}
	response, err := client.Post("http://"+agentAddress+agentPort, "text/plain", strings.NewReader(script))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	out, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s\n%s", script, out)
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
func (m *machine) onNode(format string, args ...any) {
	m.onSwitch("ip netns exec %s sh -e <<'SCRIPT'\n%s\nSCRIPT", m.namespace, fmt.Sprintf(format, args...))
}

// start starts a program on the node, after it has stopped the last one of that name.
func (m *machine) start(name string, command []string) {
	m.onNode(`cd %s
		if [ -e %s.pid ]; then kill -KILL "$(cat %[2]s.pid)"; fi
		%[3]s >>%[2]s.log 2>&1 </dev/null &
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

func (m *machine) reportLogs() {
	if m.t.Failed() {
		m.node.PlugCable()
		out, err := m.try("cd " + m.Dir + "; ip -n node -brief address; tail -n 60 *speaker.log; tail *proxy.log")
		m.t.Logf("in the machine (error: %v):\n%s", err, out)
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
