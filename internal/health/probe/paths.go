package probe

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/layer2/filter"
	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// initialTTL is what Linux gives its own packets. A pod's reply has been forwarded, and so has less.
const initialTTL = 64

// sequenceOffset is that of the sequence number in a TCP header.
const sequenceOffset = 4

// longestReply holds the IP and TCP headers of either family.
const longestReply = 64

// layout says where a family's IP header has what a test looks at.
type layout struct{ etherType, protocolAt, ttlAt, tcpAt int }

func layoutOf(addr netip.Addr) layout {
	if addr.Is4() {
		return layout{etherType: unix.ETH_P_IP, protocolAt: 9, ttlAt: 8, tcpAt: segment.IPHeaderLength(addr)}
	}
	return layout{etherType: unix.ETH_P_IPV6, protocolAt: 6, ttlAt: 7, tcpAt: segment.IPHeaderLength(addr)}
}

// repliesTo matches the segments, at an offset, that acknowledge a SYN.
func repliesTo(syn segment.Segment, tcpAt int) []filter.Condition {
	return []filter.Condition{
		filter.Equal(tcpAt+segment.AcknowledgementOffset, 4, syn.Sequence+1),
		filter.Equal(tcpAt, 2, uint32(syn.To.Port())),
	}
}

// neighbour is the path through another node. It is a packet socket, because this node's own rules would catch the
// packets of any other. That also sees replies before any firewall does.
type neighbour struct {
	conn *packet.Conn
	layout
	link view.Link
}

func openNeighbour(test health.Test, syn segment.Segment) (path, error) {
	device, err := deviceNamed(test.Link)
	if err != nil {
		return nil, err
	}
	n := neighbour{layout: layoutOf(test.From), link: *test.Through}
	n.conn, err = filter.Filter{
		Conditions: append(repliesTo(syn, n.tcpAt), filter.Equal(n.protocolAt, 1, unix.IPPROTO_TCP)),
		Length:     longestReply,
	}.Listen(device, packet.Datagram, n.etherType)
	return n, err
}

// deviceNamed asks for one index. net.InterfaceByName would list every pod's veth.
func deviceNamed(name string) (*net.Interface, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)
	err = unix.IoctlIfreq(fd, unix.SIOCGIFINDEX, request)
	return &net.Interface{Index: int(request.Uint32()), Name: name}, os.NewSyscallError("ioctl", err)
}

func (n neighbour) send(s segment.Segment) error {
	_, err := n.conn.WriteTo(s.Packet(), &packet.Addr{HardwareAddr: n.link.MAC[:]})
	return err
}

func (n neighbour) receive(deadline time.Time) (health.Reply, error) {
	if err := n.conn.SetReadDeadline(deadline); err != nil {
		return health.Silence, err
	}
	var reply [longestReply]byte
	_, from, err := n.conn.ReadFrom(reply[:])
	if err != nil {
		return health.Silence, err
	}
	var sender view.MAC
	copy(sender[:], from.(*packet.Addr).HardwareAddr)
	switch {
	case sender != n.link.MAC && !slices.Contains(n.link.PortMACs, sender):
		return health.Relayed, nil
	case reply[n.tcpAt+segment.FlagsOffset]&segment.RST == 0:
		return health.Accepted, nil
	case reply[n.ttlAt] < initialTTL:
		return health.RefusedByPod, nil
	}
	return health.RefusedByNode, nil
}

func (n neighbour) close() { n.conn.Close() }

// ownRules is the path through this node's own rules. It is a raw socket, because any other would complete the
// handshake.
//
// Where the rules are missing, a SYN leaves with the Service's address still on it, and another node may serve it. So
// a second socket looks out for such a SYN, after which no reply counts.
type ownRules struct {
	conn         *net.IPConn
	untranslated *packet.Conn
	bypassed     bool
}

func openOwnRules(test health.Test, syn segment.Segment) (path, error) {
	l := layoutOf(test.From)
	// The destination ends the IP header, in both families.
	to := test.To.Addr().AsSlice()
	conditions := []filter.Condition{
		filter.Equal(l.tcpAt+sequenceOffset, 4, syn.Sequence),
		filter.Require(bpf.JumpEqual, unix.PACKET_OUTGOING, bpf.LoadExtension{Num: bpf.ExtType}),
	}
	for i := 0; i < len(to); i += 4 {
		conditions = append(conditions, filter.Equal(l.tcpAt-len(to)+i, 4, binary.BigEndian.Uint32(to[i:])))
	}
	// Only a socket for every protocol sees what is sent. Index 0 is every link.
	untranslated, err := filter.Filter{Conditions: conditions, Length: 1}.
		Listen(&net.Interface{}, packet.Datagram, unix.ETH_P_ALL)
	if err != nil {
		return nil, err
	}
	conn, err := net.ListenIP("ip:6", &net.IPAddr{IP: test.From.AsSlice()})
	if err != nil {
		untranslated.Close()
		return nil, err
	}
	o := &ownRules{conn: conn, untranslated: untranslated}
	if err := o.filter(syn); err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

// filter keeps the node's other TCP out of the raw socket. Only one for IPv4 gets the IP header.
func (o *ownRules) filter(syn segment.Segment) error {
	tcpAt := 0
	if syn.To.Addr().Is4() {
		tcpAt = segment.IPHeaderLength(syn.To.Addr())
	}
	raw, err := o.conn.SyscallConn()
	if err != nil {
		return err
	}
	var attached error
	err = raw.Control(func(fd uintptr) {
		attached = filter.Filter{Conditions: repliesTo(syn, tcpAt), Length: longestReply}.Attach(int(fd))
		// Other segments may have come before the filter.
		for err := error(nil); attached == nil && err == nil; {
			_, err = unix.Read(int(fd), make([]byte, 1))
		}
	})
	return errors.Join(err, attached)
}

func (o *ownRules) send(s segment.Segment) error {
	tcp := s.Packet()[segment.IPHeaderLength(s.To.Addr()):]
	_, err := o.conn.WriteToIP(tcp, &net.IPAddr{IP: s.To.Addr().AsSlice()})
	return err
}

// receive takes every reset for the node's own: here a local pod's has not been forwarded either.
func (o *ownRules) receive(deadline time.Time) (health.Reply, error) {
	if err := o.conn.SetReadDeadline(deadline); err != nil {
		return health.Silence, err
	}
	var reply [longestReply]byte
	_, _, readErr := o.conn.ReadFromIP(reply[:])
	seen, err := o.untranslated.Stats()
	if err != nil {
		return health.Silence, err
	}
	switch o.bypassed = o.bypassed || seen.Packets > 0; {
	case o.bypassed:
		return health.Untranslated, readErr
	case readErr != nil:
		return health.Silence, readErr
	case reply[segment.FlagsOffset]&segment.RST != 0:
		return health.RefusedByNode, nil
	}
	return health.Accepted, nil
}

func (o *ownRules) close() {
	o.conn.Close()
	o.untranslated.Close()
}
