package netfilter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// These name what a dump of conntrack is to match (nfnetlink_conntrack.h, nf_internals.h). The libraries have no such
// filter, and would parse every connection of a busy node. It goes by port, since kernels match IPv6 addresses wrongly.
const (
	attributeFilter, attributeFilterOriginal = 25, 1
	filterProtocol, filterDestinationPort    = 1 << 3, 1 << 5
)

// Flow is an established connection to the API. Its Server is the address itself if it has not been translated.
type Flow struct {
	Client netip.AddrPort
	Server netip.Addr
	// key is conntrack's tuple for it.
	key []byte
}

// Flows is a socket to conntrack.
type Flows struct {
	api    netip.AddrPort
	socket *netlink.Conn
}

// OpenFlows opens a socket for the connections to the API's address and port.
func OpenFlows(api netip.AddrPort) (*Flows, error) {
	socket, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return nil, fmt.Errorf("opening conntrack: %w", err)
	}
	return &Flows{api: api, socket: socket}, nil
}

// Close closes the socket.
func (f *Flows) Close() error { return f.socket.Close() }

// List returns the flows.
func (f *Flows) List() ([]Flow, error) {
	replies, err := f.request(nl.IPCTNL_MSG_CT_GET, netlink.Dump, func(e *netlink.AttributeEncoder) {
		e.Nested(nl.CTA_TUPLE_ORIG, func(e *netlink.AttributeEncoder) error {
			e.Nested(nl.CTA_TUPLE_PROTO, func(e *netlink.AttributeEncoder) error {
				e.Uint8(nl.CTA_PROTO_NUM, unix.IPPROTO_TCP)
				e.Bytes(nl.CTA_PROTO_DST_PORT, portBytes(f.api.Port()))
				return nil
			})
			return nil
		})
		e.Nested(attributeFilter, func(e *netlink.AttributeEncoder) error {
			e.Uint32(attributeFilterOriginal, filterProtocol|filterDestinationPort)
			return nil
		})
	})
	var flows []Flow
	for _, reply := range replies {
		entry := reply.Data[min(nl.SizeofNfgenmsg, len(reply.Data)):]
		key := attributeAt(entry, nl.CTA_TUPLE_ORIG)
		client, to := f.ends(key)
		server, _ := f.ends(attributeAt(entry, nl.CTA_TUPLE_REPLY))
		state := attributeAt(entry, nl.CTA_PROTOINFO, nl.CTA_PROTOINFO_TCP, nl.CTA_PROTOINFO_TCP_STATE)
		if to == f.api && slices.Equal(state, []byte{nl.TCP_CONNTRACK_ESTABLISHED}) {
			flows = append(flows, Flow{Client: client, Server: server.Addr(), key: key})
		}
	}
	return flows, err
}

// Forget deletes a flow, so that its client's next packet draws a reset.
func (f *Flows) Forget(flow Flow) error {
	_, err := f.request(nl.IPCTNL_MSG_CT_DELETE, netlink.Acknowledge, func(e *netlink.AttributeEncoder) {
		e.Bytes(netlink.Nested|nl.CTA_TUPLE_ORIG, flow.key)
	})
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

func (f *Flows) request(
	kind netlink.HeaderType, flags netlink.HeaderFlags, fill func(*netlink.AttributeEncoder),
) ([]netlink.Message, error) {
	encoder := netlink.NewAttributeEncoder()
	fill(encoder)
	attributes, err := encoder.Encode()
	if err != nil {
		return nil, err
	}
	return f.socket.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_CTNETLINK<<8 | kind, Flags: netlink.Request | flags},
		Data:   append([]byte{byte(headerOf(f.api.Addr()).family), unix.NFNETLINK_V0, 0, 0}, attributes...),
	})
}

// ends returns the source and the destination of a tuple.
func (f *Flows) ends(tuple []byte) (from, to netip.AddrPort) {
	end := func(addressAt, portAt uint16) netip.AddrPort {
		addr, _ := netip.AddrFromSlice(attributeAt(tuple, nl.CTA_TUPLE_IP, addressAt))
		if port := attributeAt(tuple, nl.CTA_TUPLE_PROTO, portAt); len(port) == 2 {
			return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(port))
		}
		return netip.AddrPort{}
	}
	if f.api.Addr().Is4() {
		return end(nl.CTA_IP_V4_SRC, nl.CTA_PROTO_SRC_PORT), end(nl.CTA_IP_V4_DST, nl.CTA_PROTO_DST_PORT)
	}
	return end(nl.CTA_IP_V6_SRC, nl.CTA_PROTO_SRC_PORT), end(nl.CTA_IP_V6_DST, nl.CTA_PROTO_DST_PORT)
}

// attributeAt follows a path through nested attributes. It returns nil if there is none.
func attributeAt(data []byte, path ...uint16) []byte {
	if len(path) == 0 {
		return data
	}
	decoder, err := netlink.NewAttributeDecoder(data)
	for err == nil && decoder.Next() {
		if decoder.Type() == path[0] {
			return attributeAt(decoder.Bytes(), path[1:]...)
		}
	}
	return nil
}
