package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func checkKubeVIP(s *settings) (err error) {
	if s.kubeVIP == "" {
		return nil
	}
	if s.kubeVIP, err = filepath.Abs(s.kubeVIP); err == nil {
		_, err = os.Stat(filepath.Join(s.kubeVIP, "kube-vip"))
	}
	return err
}

func kubeVIPScenarios() []scenario {
	powerOff := func(name string, settings ...string) func(*bench) {
		return func(b *bench) {
			l := newKubeVIPLab(b)
			start := func(node *lab.Node) { startKubeVIP(b, l, node, api4.Addr(), settings...) }
			newHolder(l, name, api4, start).measurePowerOff(b, "", "")
		}
	}
	return []scenario{
		{name: "control-plane/kube-vip", run: powerOff("kube-vip at its defaults")},
		{name: "control-plane/kube-vip-tuned", run: powerOff("kube-vip with a Lease of 5 s",
			"vip_leaseduration=5", "vip_renewdeadline=3", "vip_retryperiod=1")},
		{name: "control-plane/replace-kube-vip", run: measureReplacement},
	}
}

// newKubeVIPLab has an API server for kube-vip's election, which no fault touches.
func newKubeVIPLab(b *bench) *lab.Lab { return lab.New(b, lab.NoInstall(), lab.NoKubeProxy()) }

func startKubeVIP(b *bench, l *lab.Lab, node *lab.Node, addr netip.Addr, settings ...string) *lab.Process {
	p := node.Process("kube-vip", filepath.Join(b.kubeVIP, "kube-vip"), "manager")
	p.Env = append([]string{
		"cp_enable=true", "cp_namespace=kube-system", "vip_arp=true", "vip_leaderelection=true",
		"address=" + addr.String(), fmt.Sprint("vip_subnet=", addr.BitLen()), "vip_interface=eth0",
		"vip_nodename=" + node.Name, "k8s_config_file=" + l.API.Kubeconfig,
	}, settings...)
	p.Start()
	return p
}

// removalOrders are all the orders of three nodes, of which the first is kube-vip's leader.
var removalOrders = [][]int{{0, 1, 2}, {1, 0, 2}, {1, 2, 0}, {0, 2, 1}, {2, 0, 1}, {2, 1, 0}}

// measureReplacement counts the new connections, from the LAN and from each node's pod, that fail while members take
// kube-vip's place. Each run has an address of its own, and the next order.
func measureReplacement(b *bench) {
	l := newKubeVIPLab(b)
	for _, node := range l.Nodes {
		node.AddStubServer(api4.Port()).Start()
		// kube-vip leaves duplicate address detection on, and the lab's hosts have it off.
		node.Sysctl("net.ipv6.conf.eth0.accept_dad", "1")
	}
	runs := min(b.fewer(3), len(removalOrders))
	for family, addr := range []netip.Addr{api4.Addr(), api6.Addr()} {
		var served int
		var failures []error
		for run, order := range removalOrders[:runs] {
			addr = addr.Next()
			r := replacement{holder: holder{Lab: l, api: netip.AddrPortFrom(addr, api4.Port())}}
			r.startAll(b, fmt.Sprintf("vip_leasename=replaced-%d-%d", family, run))
			s, f := r.replace(order)
			served, failures = served+s, append(failures, f...)
		}
		if len(failures) > 0 {
			fmt.Fprintln(os.Stderr, errors.Join(failures...))
		}
		b.note("API address: kube-vip replaced, new connections that failed, "+[]string{"IPv4", "IPv6"}[family],
			"none", runs, "%d of %d", len(failures), served+len(failures))
	}
}

// replacement is kube-vip on three nodes, with one address.
type replacement struct {
	holder
	daemons map[*lab.Node]*lab.Process
}

func (r *replacement) startAll(b *bench, lease string) {
	r.daemons = map[*lab.Node]*lab.Process{}
	for _, node := range r.Nodes {
		r.daemons[node] = startKubeVIP(b, r.Lab, node, r.api.Addr(), lease)
	}
}

// waitLeader waits until a kube-vip that runs has the address on its interface, if any runs.
func (r *replacement) waitLeader() {
	running := slices.DeleteFunc(slices.Clone(r.Nodes), func(n *lab.Node) bool { return !r.daemons[n].Running() })
	r.Wait("kube-vip to have a leader", func() error {
		leads := func(n *lab.Node) bool { return n.Run("ip", "address", "show", "to", r.api.Addr().String()) != "" }
		if len(running) > 0 && !slices.ContainsFunc(running, leads) {
			return errors.New("no node has the address")
		}
		return nil
	})
}

func (r *replacement) replace(order []int) (served int, failures []error) {
	leader := r.settle()
	nodes, clients := append([]*lab.Node{leader}, leader.Others()...), []*lab.Host{r.Client}
	for _, node := range nodes {
		clients = append(clients, node.Pod())
	}
	time.Sleep(lab.Settling) // for the pods' links to come up
	var stops []func() (int, []error)
	for _, host := range clients {
		stops = append(stops, host.APIClient(r.api).KeepAsking(attemptInterval))
	}
	var members []*lab.Member
	for _, i := range order {
		member := nodes[i].AddMember(r.api.Addr())
		member.Start()
		member.WaitReady()
		members = append(members, member)
	}
	r.settle()
	for _, i := range order {
		r.daemons[nodes[i]].Stop()
		r.waitLeader()
		r.settle()
	}
	for _, stop := range stops {
		s, f := stop()
		served, failures = served+s, append(failures, f...)
	}
	for _, member := range members {
		member.Stop()
	}
	return served, failures
}
