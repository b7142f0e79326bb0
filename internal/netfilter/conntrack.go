package netfilter

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// statusAssured is the bit of a connection's status that says that packets have gone both ways for a while.
const statusAssured = 1 << 2

// flow is a conntrack entry.
type flow struct {
	source, destination         netip.Addr
	sourcePort, destinationPort uint16
	// replier is the destination after translation.
	replier            netip.Addr
	protocol, tcpState uint8
	status             uint32
	// message is the entry as the kernel gave it, by which it can be deleted.
	message []byte
}

// live is true for an open TCP connection, and for a UDP flow that is more than one exchange.
func (f flow) live() bool {
	return f.status&statusAssured != 0 && (f.protocol != unix.IPPROTO_TCP || f.tcpState == nl.TCP_CONNTRACK_ESTABLISHED)
}

// conntrackRequest makes a request whose socket gives up after a minute.
func conntrackRequest(operation, flags int, message []byte) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|operation, flags)
	request.AddRawData(message)
	return request
}

// eachFlow visits the entries of both families one by one. The library's own list would hold them all in memory.
func eachFlow(visit func(flow)) error {
	var malformed error
	request := conntrackRequest(nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP, make([]byte, nl.SizeofNfgenmsg))
	err := request.ExecuteIter(unix.NETLINK_NETFILTER, 0, func(message []byte) bool {
		f := flow{message: message}
		if malformed = f.decode(); malformed == nil {
			visit(f)
		}
		return malformed == nil
	})
	return errors.Join(err, malformed)
}

// deleteEntry takes the message of a flow. One that has gone meanwhile is no error.
func deleteEntry(message []byte) error {
	_, err := conntrackRequest(nl.IPCTNL_MSG_CT_DELETE, unix.NLM_F_ACK, message).Execute(unix.NETLINK_NETFILTER, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func (f *flow) decode() error {
	attributes, err := netlink.NewAttributeDecoder(f.message[min(nl.SizeofNfgenmsg, len(f.message)):])
	if err != nil {
		return err
	}
	attributes.ByteOrder = binary.BigEndian
	return f.decodeUnder(nil, attributes)
}

// decodeUnder reads the attributes that are nested in those with the types of a path.
func (f *flow) decodeUnder(path []uint16, d *netlink.AttributeDecoder) error {
	for d.Next() {
		here := append(slices.Clip(path), d.Type())
		var key [3]uint16
		copy(key[:], here)
		switch key {
		case [3]uint16{nl.CTA_TUPLE_ORIG}, [3]uint16{nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_IP},
			[3]uint16{nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_PROTO},
			[3]uint16{nl.CTA_TUPLE_REPLY}, [3]uint16{nl.CTA_TUPLE_REPLY, nl.CTA_TUPLE_IP},
			[3]uint16{nl.CTA_PROTOINFO}, [3]uint16{nl.CTA_PROTOINFO, nl.CTA_PROTOINFO_TCP}:
			d.Nested(func(inner *netlink.AttributeDecoder) error { return f.decodeUnder(here, inner) })
		case [3]uint16{nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_IP, nl.CTA_IP_V4_SRC},
			[3]uint16{nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_IP, nl.CTA_IP_V6_SRC}:
			f.source, _ = netip.AddrFromSlice(d.Bytes())
		case [3]uint16{nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_IP, nl.CTA_IP_V4_DST},
			[3]uint16{nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_IP, nl.CTA_IP_V6_DST}:
			f.destination, _ = netip.AddrFromSlice(d.Bytes())
		case [3]uint16{nl.CTA_TUPLE_REPLY, nl.CTA_TUPLE_IP, nl.CTA_IP_V4_SRC},
			[3]uint16{nl.CTA_TUPLE_REPLY, nl.CTA_TUPLE_IP, nl.CTA_IP_V6_SRC}:
			f.replier, _ = netip.AddrFromSlice(d.Bytes())
		case [3]uint16{nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_PROTO, nl.CTA_PROTO_NUM}:
			f.protocol = d.Uint8()
		case [3]uint16{nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_PROTO, nl.CTA_PROTO_SRC_PORT}:
			f.sourcePort = d.Uint16()
		case [3]uint16{nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_PROTO, nl.CTA_PROTO_DST_PORT}:
			f.destinationPort = d.Uint16()
		case [3]uint16{nl.CTA_PROTOINFO, nl.CTA_PROTOINFO_TCP, nl.CTA_PROTOINFO_TCP_STATE}:
			f.tcpState = d.Uint8()
		case [3]uint16{nl.CTA_STATUS}:
			f.status = d.Uint32()
		}
	}
	return d.Err()
}
