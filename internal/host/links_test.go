package host_test

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/view"
)

type trait func(*host.Interface)

func iface(index int, name, kind string, traits ...trait) host.Interface {
	i := host.Interface{Index: index, Type: kind, Up: true, Ethernet: true, AnswersForAll: true}
	i.Name = name
	for _, t := range traits {
		t(&i)
	}
	return i
}

func at(prefix string) trait {
	return func(i *host.Interface) { i.Addresses = append(i.Addresses, netip.MustParsePrefix(prefix)) }
}

func in(master int) trait { return func(i *host.Interface) { i.Master = master } }

func defaultRoute(i *host.Interface) { i.Default = true }

func TestUsableLinks(t *testing.T) {
	hints := host.Hints{
		NodeAddresses: []netip.Addr{netip.MustParseAddr("10.77.0.11")},
		Named:         []string{"zt0", "side", "cali99", "eth7"},
	}
	tests := []struct {
		name string
		all  []host.Interface
		want []string
	}{
		{"a card, with or without an address, whatever it is called", []host.Interface{
			iface(1, "eno1", "device", at("10.77.0.11/24")), iface(2, "cali0", "device"),
		}, []string{"eno1", "cali0"}},
		{"a card that is down, or does no ARP", []host.Interface{
			iface(1, "eno1", "device", func(i *host.Interface) { i.Up = false }),
			iface(2, "wg0", "wireguard", defaultRoute, func(i *host.Interface) { i.Ethernet = false }),
		}, nil},
		{"a bond and its VLAN, not its ports, even if named", []host.Interface{
			iface(1, "eth7", "device", in(3)), iface(2, "eth1", "device", in(3)),
			iface(3, "bond0", "bond"), iface(4, "bond0.40", "vlan"),
		}, []string{"bond0", "bond0.40"}},
		{"a bridge with a card in it, not its ports", []host.Interface{
			iface(1, "eno1", "device", in(2)), iface(2, "vmbr0", "bridge"), iface(3, "tap1", "tuntap", in(2)),
		}, []string{"vmbr0"}},
		{"a member of a VRF", []host.Interface{
			iface(1, "eno1", "device", in(2)), iface(2, "red", "vrf"),
		}, []string{"eno1"}},
		{"a bridge of pods, whatever it is called", []host.Interface{
			iface(1, "lan0", "bridge", at("10.244.1.1/24")), iface(2, "p1", "veth", in(1)),
			iface(3, "cni0", "bridge", at("10.42.0.1/24")),
		}, nil},
		{"pods' veths, whatever they are called, even if named", []host.Interface{
			iface(1, "eni4f2a", "veth", at("fe80::1/64")), iface(2, "eth5", "veth", at("10.244.1.1/32")),
			iface(3, "cali99", "veth"),
		}, nil},
		{"overlays and dummies, whatever they are called", []host.Interface{
			iface(1, "eth2", "vxlan", at("10.244.1.0/24")), iface(2, "eth3", "dummy", at("10.77.0.11/24")),
			iface(3, "gw0", "openvswitch", at("10.244.2.1/24")),
		}, nil},
		{"a veth that is a node's card, whatever it is called", []host.Interface{
			iface(1, "veth0", "veth", at("10.77.0.11/24")), iface(2, "lxc0", "veth", defaultRoute),
			iface(3, "eth1", "veth", at("10.78.0.11/24")),
		}, []string{"veth0", "lxc0", "eth1"}},
		{"a CNI's device that borrows the node's address", []host.Interface{
			iface(1, "cilium_host", "veth", at("10.77.0.11/32")),
		}, nil},
		{"a virtual link that an advertisement names", []host.Interface{
			iface(1, "zt0", "vxlan"), iface(2, "side", "veth"), iface(3, "zt1", "vxlan"),
		}, []string{"zt0", "side"}},
		{"a tap, or a veth with a card's name, that has no address", []host.Interface{
			iface(1, "tap0", "tuntap"), iface(2, "eth1", "veth", at("fe80::1/64")), iface(3, "other", "veth"),
		}, []string{"tap0", "eth1"}},
	}
	for _, test := range tests {
		var got []string
		for _, i := range host.Usable(test.all, hints) {
			got = append(got, i.Name)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, got, test.want)
		}
	}
}

func TestIPVSWithoutStrictARPIsNoticed(t *testing.T) {
	all := []host.Interface{
		iface(1, "eth0", "device", at("10.77.0.11/24")),
		iface(2, "kube-ipvs0", "dummy", at("10.77.0.240/32"), at("fd77::f0/128")),
	}
	if got := host.KernelAnswered(all, all[:1]); len(got) != 1 || !got[netip.MustParseAddr("10.77.0.240")] {
		t.Errorf("got %v, want 10.77.0.240 alone", got)
	}
	all[0].AnswersForAll = false
	if got := host.KernelAnswered(all, all[:1]); len(got) != 0 {
		t.Errorf("with strictARP: got %v, want none", got)
	}
}

func TestLinksOnABondListTheMACsOfItsPorts(t *testing.T) {
	mac := func(last byte) trait { return func(i *host.Interface) { i.MAC = view.MAC{2, 5: last} } }
	on := func(parent int) trait { return func(i *host.Interface) { i.Parent = parent } }
	all := []host.Interface{
		iface(1, "eth0", "device", in(3), mac(2)), iface(2, "eth1", "device", in(3), mac(1)),
		iface(3, "bond0", "bond", mac(1)), iface(4, "bond0.40", "vlan", on(3), in(5), mac(1)),
		iface(5, "vmbr0", "bridge", mac(1)), iface(6, "tap0", "tuntap", in(5), mac(6)),
		iface(7, "eth2", "device", mac(7)),
	}
	want := map[string][]view.MAC{"bond0": {{2, 5: 2}}, "vmbr0": {{2, 5: 2}}, "eth2": nil}
	got := map[string][]view.MAC{}
	for _, i := range host.Usable(all, host.Hints{}) {
		got[i.Name] = i.PortMACs
	}
	if !maps.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestReversePathFilterWarnsWhereItDrops(t *testing.T) {
	filter := func(value int) trait { return func(i *host.Interface) { i.RPFilter = value } }
	best := func(i *host.Interface) { i.BestDefault = true }
	uplink := iface(1, "eth0", "device", at("10.77.0.11/24"), best, filter(1))
	for name, test := range map[string]struct {
		link host.Interface
		fix  string
	}{
		"strict, with the default route": {uplink, ""},
		"strict, with the default route elsewhere": {
			iface(2, "eth1", "device", at("10.77.1.11/24"), filter(1)), "net.ipv4.conf.eth1.rp_filter=2",
		},
		"loose":                {iface(2, "eth1", "device", at("10.77.1.11/24"), filter(2)), ""},
		"off, with no address": {iface(2, "eth1", "device"), ""},
		"loose, with no address": {
			iface(2, "eth0.40", "vlan", at("fe80::1/64"), filter(2)),
			"net.ipv4.conf.all.rp_filter=0 and net.ipv4.conf.eth0/40.rp_filter=0",
		},
	} {
		why, drops := host.ReversePathWarning(test.link, []host.Interface{uplink, test.link})
		if drops != (test.fix != "") || !strings.Contains(why.Fix, test.fix) {
			t.Errorf("%s: got %v, %q; want the fix %q", name, drops, why.Message(), test.fix)
		}
	}
}
