package netfilter

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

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

// Flow is the entry of a connection to the API. Its Server is the address itself if it has not been translated.
type Flow struct {
	Client netip.AddrPort
	Server netip.Addr
	// Open is true if data can pass one way at least. Any entry can catch the next connection from the same port.
	Open    bool
	message []byte
}

// Flows is a socket to conntrack. It lasts, since thousands of flows may have to go at once.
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
func (f *Flows) List() (flows []Flow, err error) {
	query := netlink.NewAttributeEncoder()
	query.Nested(nl.CTA_TUPLE_ORIG, func(e *netlink.AttributeEncoder) error {
		e.Nested(nl.CTA_TUPLE_PROTO, func(e *netlink.AttributeEncoder) error {
			e.Uint8(nl.CTA_PROTO_NUM, unix.IPPROTO_TCP)
			e.Bytes(nl.CTA_PROTO_DST_PORT, portBytes(f.api.Port()))
			return nil
		})
		return nil
	})
	query.Nested(attributeFilter, func(e *netlink.AttributeEncoder) error {
		e.Uint32(attributeFilterOriginal, filterProtocol|filterDestinationPort)
		return nil
	})
	attributes, err := query.Encode()
	if err != nil {
		return nil, err
	}
	header := []byte{byte(headerOf(f.api.Addr()).family), unix.NFNETLINK_V0, 0, 0}
	replies, err := f.request(nl.IPCTNL_MSG_CT_GET, netlink.Dump, append(header, attributes...))
	for _, reply := range replies {
		entry := flow{message: reply.Data}
		if err := entry.decode(); err != nil {
			return nil, err
		}
		to := netip.AddrPortFrom(entry.destination, entry.destinationPort)
		if to == f.api {
			client := netip.AddrPortFrom(entry.source, entry.sourcePort)
			open := entry.tcpState >= nl.TCP_CONNTRACK_ESTABLISHED && entry.tcpState <= nl.TCP_CONNTRACK_CLOSE_WAIT
			flows = append(flows, Flow{client, entry.replier, open, entry.message})
		}
	}
	return flows, err
}

// Forget deletes a flow, so that its client's next packet draws a reset.
func (f *Flows) Forget(flow Flow) error {
	_, err := f.request(nl.IPCTNL_MSG_CT_DELETE, netlink.Acknowledge, flow.message)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

func (f *Flows) request(kind netlink.HeaderType, flags netlink.HeaderFlags, data []byte) ([]netlink.Message, error) {
	if err := f.socket.SetDeadline(time.Now().Add(replyLimit)); err != nil {
		return nil, err
	}
	header := netlink.Header{Type: unix.NFNL_SUBSYS_CTNETLINK<<8 | kind, Flags: netlink.Request | flags}
	return f.socket.Execute(netlink.Message{Header: header, Data: data})
}
