package netfilter

import (
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

const (
	// afterMAC is the register for what follows a MAC in a key.
	afterMAC = unix.NFT_REG32_02
	// afterFirewalls is a hook's priority. Firewalls and source translation run at 100 at the latest.
	afterFirewalls = 300
	// dynsetDelete is NFT_DYNSET_OP_DELETE, and statusConfirmed conntrack's IPS_CONFIRMED.
	dynsetDelete, statusConfirmed = 2, 1 << 3
	// loopbackIndex is the same in every network namespace.
	loopbackIndex = 1
)

var (
	back         = clause{&expr.Verdict{Kind: expr.VerdictReturn}}
	fromLoopback = clause{
		meta(expr.MetaKeyIIF), compare(expr.CmpOpEq, binaryutil.NativeEndian.PutUint32(loopbackIndex)...),
	}
	// invertPort leaves the checksum alone, since it is always done twice.
	invertPort = clause{
		load(expr.PayloadBaseTransportHeader, 2, 2),
		&expr.Bitwise{
			SourceRegister: register, DestRegister: register, Len: 2, Mask: []byte{0xff, 0xff}, Xor: []byte{0xff, 0xff},
		},
		&expr.Payload{
			OperationType: expr.PayloadWrite, SourceRegister: register,
			Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2,
		},
	}
)

// label notes a number in a packet's priority, which its copies inherit and its sender cannot choose.
func label(number byte) clause {
	return clause{
		&expr.Immediate{Register: spareRegister, Data: priorityOf(number)},
		&expr.Meta{Key: expr.MetaKeyPRIORITY, SourceRegister: true, Register: spareRegister},
	}
}

func hasLabel(number byte) clause {
	return clause{meta(expr.MetaKeyPRIORITY), compare(expr.CmpOpEq, priorityOf(number)...)}
}

func priorityOf(label byte) []byte {
	return binaryutil.NativeEndian.PutUint32(0xfa170000 | uint32(label))
}

// update adds the key in the register to a set, or renews it.
func update(set *nftables.Set) expr.Any {
	return &expr.Dynset{Operation: unix.NFT_DYNSET_OP_UPDATE, SetName: set.Name, SrcRegKey: register}
}

// confirmed compares with zero the flag that an earlier packet of the flow has passed this node.
func confirmed(op expr.CmpOp) clause {
	return clause{
		&expr.Ct{Key: expr.CtKeySTATUS, Register: register},
		mask(binaryutil.NativeEndian.PutUint32(statusConfirmed)...), compare(op, 0, 0, 0, 0),
	}
}

func notResetting() clause { return tcpFlags(tcpRST, expr.CmpOpEq, 0) }

func sourcePortIn(to uint32) expr.Any {
	return &expr.Payload{DestRegister: to, Base: expr.PayloadBaseTransportHeader, Len: 2}
}

func (h header) loopback() netip.Addr {
	if h == ipv4 {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

func (h header) ttlIs(ttl byte) clause    { return clause{h.ttl(), compare(expr.CmpOpEq, ttl)} }
func (h header) ttlIsNot(ttl byte) clause { return clause{h.ttl(), compare(expr.CmpOpNeq, ttl)} }

func (h header) source() expr.Any { return h.sourceIn(register) }

func (h header) sourceIn(to uint32) expr.Any {
	length := h.addressType.Bytes
	return &expr.Payload{
		DestRegister: to, Base: expr.PayloadBaseNetworkHeader, Offset: h.destinationAt - length, Len: length,
	}
}

func (h header) sourceIs(addr netip.Addr) clause {
	return clause{h.source(), compare(expr.CmpOpEq, addr.AsSlice()...)}
}

func (h header) destinationIn(to uint32) expr.Any {
	return &expr.Payload{
		DestRegister: to, Base: expr.PayloadBaseNetworkHeader, Offset: h.destinationAt, Len: h.addressType.Bytes,
	}
}

func (h header) destinationWithin(subnet netip.Prefix) clause {
	if subnet.Bits() == 0 {
		return nil
	}
	bits := net.CIDRMask(subnet.Bits(), subnet.Addr().BitLen())
	return clause{h.destination(), mask(bits...), compare(expr.CmpOpEq, subnet.Addr().AsSlice()...)}
}
