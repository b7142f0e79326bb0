package lab

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// LAN is one switch, with an IPv4 and an IPv6 subnet.
type LAN struct {
	IPv4, IPv6 netip.Prefix

	lab    *Lab
	number int
	bridge string
	// observer asks who answers for an address. If the client did, the answers would refresh its caches, and hide a
	// missing announcement.
	observer *NIC
}

// NIC is a host's interface on a LAN.
type NIC struct {
	Interface  string
	MAC        MAC
	IPv4, IPv6 netip.Addr

	host *Host
	lan  *LAN
	port string // the other end of its cable
}

// MAC is a hardware address that can be compared.
type MAC [6]byte

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

// AddLAN adds a switch. The nth after the first has the subnets 10.77.n.0/24 and fd77:n::/64.
func (l *Lab) AddLAN() *LAN {
	l.t.Helper()
	n := len(l.lans)
	lan := &LAN{
		IPv4:   netip.MustParsePrefix(fmt.Sprintf("10.77.%d.0/24", n)),
		IPv6:   netip.MustParsePrefix(fmt.Sprintf("fd77:%d::/64", n)),
		lab:    l,
		number: n,
		bridge: fmt.Sprintf("lan%d", n),
	}
	l.lans = append(l.lans, lan)
	l.fabric.IP("link add %s up type bridge", lan.bridge)
	lan.observer = lan.Plug(l.observer, 4)
	return lan
}

// Plug gives a host its next interface, eth0 first, whose addresses both end in number.
func (lan *LAN) Plug(h *Host, number byte) *NIC {
	lan.lab.t.Helper()
	nic := &NIC{
		Interface: fmt.Sprintf("eth%d", len(h.NICs)),
		MAC:       MAC{0x02, 0x77, 0, 0, byte(lan.number), number},
		IPv4:      netip.AddrFrom4([4]byte{10, 77, byte(lan.number), number}),
		IPv6:      netip.MustParseAddr(fmt.Sprintf("fd77:%d::%d", lan.number, number)),
		host:      h,
		lan:       lan,
		port:      fmt.Sprintf("port%d", lan.lab.nextSerial()),
	}
	nic.create()
	if h.NICs = append(h.NICs, nic); h.NIC == nil {
		h.NIC = nic
	}
	return nic
}

// Where both ends of a veth have the same index, the kernel reports a change of carrier up to a second late. Hosts
// count theirs from 1.
const firstPortIndex = 1000

func (n *NIC) create() {
	l := n.lan.lab
	l.t.Helper()
	l.fabric.IP("link add %s index %d master %s up type veth peer name %s address %s netns %s",
		n.port, firstPortIndex+l.nextSerial(), n.lan.bridge, n.Interface, n.MAC, n.host.NamespacePath())
	n.addAddresses()
}

func (n *NIC) addAddresses() {
	n.lan.lab.t.Helper()
	n.host.IP("address add %[2]s/24 dev %[1]s\naddress add %[3]s/64 dev %[1]s\nlink set %[1]s up",
		n.Interface, n.IPv4, n.IPv6)
}

// Recreate deletes the interface and makes it again, with a new index and the same addresses. Routes through it go.
func (n *NIC) Recreate() {
	n.lan.lab.t.Helper()
	n.host.IP("link delete %s", n.Interface)
	n.create()
}

// PullCable takes the interface's carrier away.
func (n *NIC) PullCable() {
	n.lan.lab.t.Helper()
	n.lan.lab.fabric.IP("link set %s down", n.port)
}

// PlugCable undoes PullCable.
func (n *NIC) PlugCable() {
	n.lan.lab.t.Helper()
	n.lan.lab.fabric.IP("link set %s up", n.port)
}

// Block has the switch drop all that the interface sends or is sent, with its carrier up.
func (n *NIC) Block() (undo func()) {
	n.lan.lab.t.Helper()
	return n.lan.Drop("iifname "+n.port, "oifname "+n.port)
}

// Partition has the switch drop all that passes between the hosts of one side and those of the other. A host on
// neither side still reaches both.
func (lan *LAN) Partition(side, otherSide []*Host) (undo func()) {
	lan.lab.t.Helper()
	a, b := lan.Ports(side...), lan.Ports(otherSide...)
	return lan.Drop("iifname "+a+" oifname "+b, "iifname "+b+" oifname "+a)
}

// Lose has the switch drop a share of all frames at random, for each receiver separately.
func (lan *LAN) Lose(percent int) (undo func()) {
	lan.lab.t.Helper()
	return lan.Drop(fmt.Sprintf("numgen random mod 100 < %d", percent))
}

// Drop has the switch drop the frames that fit any of the nftables matches, until undo is called or the story ends.
func (lan *LAN) Drop(matches ...string) (undo func()) {
	l := lan.lab
	l.t.Helper()
	table := fmt.Sprintf("bridge fault%d", l.nextSerial())
	l.fabric.Nft(`table %s { chain forward {
		type filter hook forward priority 0
		iifname != %s accept
		%s drop
	}; }`,
		table, lan.Ports(l.hosts...), strings.Join(matches, " drop\n"))
	return l.untilStoryEnds(func() { l.fabric.Nft("delete table %s", table) })
}

// Ports returns the nftables set of the switch ports that these hosts are plugged into, for iifname and oifname.
func (lan *LAN) Ports(hosts ...*Host) string {
	var ports []string
	for _, h := range hosts {
		for _, nic := range h.NICs {
			if nic.lan == lan {
				ports = append(ports, nic.port)
			}
		}
	}
	return "{ " + strings.Join(ports, ", ") + " }"
}

// lanOf returns the LAN whose subnet has the address, or else the first.
func (l *Lab) lanOf(addr netip.Addr) *LAN {
	for _, lan := range l.lans {
		if lan.IPv4.Contains(addr) || lan.IPv6.Contains(addr) {
			return lan
		}
	}
	return l.LAN
}
