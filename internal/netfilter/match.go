package netfilter

import (
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// clause is a piece of a rule: one match, or one statement. Values pass between the clauses of a rule in registers.
type clause = []expr.Any

const (
	// register holds the value that a match has just loaded. It is 16 bytes long, and begins with NFT_REG32_00.
	register = unix.NFT_REG_1
	// spareRegister is for a statement that must leave that value alone.
	spareRegister = unix.NFT_REG_2
)

// Hooks' priorities. Conntrack runs at -200, and kube-proxy's translation at -100.
const beforeDNAT, atDNAT, afterDNAT = -150, -100, -90

// The TCP flags that the rules look at.
const tcpFIN, tcpSYN, tcpRST, tcpACK = 0x01, 0x02, 0x04, 0x10

func load(base expr.PayloadBase, offset, length uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: base, Offset: offset, Len: length}
}

func compare(op expr.CmpOp, value ...byte) expr.Any {
	return &expr.Cmp{Op: op, Register: register, Data: value}
}

func mask(bits ...byte) expr.Any {
	return &expr.Bitwise{
		SourceRegister: register, DestRegister: register,
		Len: uint32(len(bits)), Mask: bits, Xor: make([]byte, len(bits)),
	}
}

func meta(key expr.MetaKey) expr.Any { return &expr.Meta{Key: key, Register: register} }

func in(set *nftables.Set) expr.Any {
	return &expr.Lookup{SourceRegister: register, SetName: set.Name}
}

// lookUp replaces the register's value with the one that a map has for it. If there is none, the rule ends.
func lookUp(m *nftables.Set) expr.Any {
	return &expr.Lookup{SourceRegister: register, DestRegister: register, IsDestRegSet: true, SetName: m.Name}
}

func protocol(number byte) clause {
	return clause{meta(expr.MetaKeyL4PROTO), compare(expr.CmpOpEq, number)}
}

func state(bits uint32) clause {
	return clause{
		&expr.Ct{Key: expr.CtKeySTATE, Register: register},
		mask(binaryutil.NativeEndian.PutUint32(bits)...), compare(expr.CmpOpNeq, 0, 0, 0, 0),
	}
}

// tcpFlags compares some of a TCP packet's flags with a value.
func tcpFlags(some byte, op expr.CmpOp, value byte) clause {
	flags := load(expr.PayloadBaseTransportHeader, 13, 1)
	return append(protocol(unix.IPPROTO_TCP), flags, mask(some), compare(op, value))
}

func sourceMAC() clause {
	return clause{
		meta(expr.MetaKeyIIFTYPE), compare(expr.CmpOpEq, binaryutil.NativeEndian.PutUint16(unix.ARPHRD_ETHER)...),
		load(expr.PayloadBaseLLHeader, 6, 6),
	}
}

func jump(chain string) clause { return clause{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}} }
func goTo(chain string) clause { return clause{&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain}} }

var (
	accept = clause{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop   = clause{&expr.Verdict{Kind: expr.VerdictDrop}}
	reset  = append(protocol(unix.IPPROTO_TCP), &expr.Reject{Type: unix.NFT_REJECT_TCP_RST})
)

// header says where one family's packets have what the rules look at.
type header struct {
	family nftables.TableFamily
	// version ends the names of the family's sets and chains in an inet table.
	version     string
	addressType nftables.SetDatatype
	// destinationAt, ttlAt and checksumAt are offsets. IPv6 has no checksum.
	destinationAt, ttlAt, checksumAt uint32
	// icmp is a protocol number. echoRequest and tooBig are types of its messages.
	icmp, echoRequest, tooBig byte
}

var (
	ipv4 = header{
		family: nftables.TableFamilyIPv4, version: "4", addressType: nftables.TypeIPAddr,
		destinationAt: 16, ttlAt: 8, checksumAt: 10, icmp: unix.IPPROTO_ICMP, echoRequest: 8, tooBig: 3,
	}
	ipv6 = header{
		family: nftables.TableFamilyIPv6, version: "6", addressType: nftables.TypeIP6Addr,
		destinationAt: 24, ttlAt: 7, icmp: unix.IPPROTO_ICMPV6, echoRequest: 128, tooBig: 2,
	}
)

// has reports whether an address is of the family.
func (h header) has(addr netip.Addr) bool { return addr.BitLen() == 8*int(h.addressType.Bytes) }

// isFamily matches the family's packets in an inet table.
func (h header) isFamily() clause {
	return clause{meta(expr.MetaKeyNFPROTO), compare(expr.CmpOpEq, byte(h.family))}
}

func (h header) destination() expr.Any {
	return load(expr.PayloadBaseNetworkHeader, h.destinationAt, h.addressType.Bytes)
}

// destinationAndPort loads the concatenation of address, protocol and port, each padded to four bytes.
func (h header) destinationAndPort() clause {
	afterAddress := unix.NFT_REG32_00 + h.addressType.Bytes/4
	return clause{
		h.destination(),
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: afterAddress},
		&expr.Payload{DestRegister: afterAddress + 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
	}
}

func (h header) icmpType(kind byte) clause {
	return append(protocol(h.icmp), load(expr.PayloadBaseTransportHeader, 0, 1), compare(expr.CmpOpEq, kind))
}

func (h header) ttl() expr.Any { return load(expr.PayloadBaseNetworkHeader, h.ttlAt, 1) }

func (h header) setTTL(ttl byte) clause {
	write := &expr.Payload{
		OperationType: expr.PayloadWrite, SourceRegister: spareRegister,
		Base: expr.PayloadBaseNetworkHeader, Offset: h.ttlAt, Len: 1,
	}
	if h.checksumAt != 0 {
		write.CsumType, write.CsumOffset = expr.CsumTypeInet, h.checksumAt
	}
	return clause{&expr.Immediate{Register: spareRegister, Data: []byte{ttl}}, write}
}

func headerOf(addr netip.Addr) header {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}
