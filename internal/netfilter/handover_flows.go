package netfilter

import (
	"math"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A flow's key has a hash of its two addresses, which travels in the packet's priority until the packet goes on. The
// addresses themselves would do for the kernel, but nft 1.0.6 crashes on a saved ruleset that writes to a map with keys
// of over 16 bytes.
var (
	flowKey = clause{
		meta(expr.MetaKeyPRIORITY), sourcePortIn(unix.NFT_REG32_01),
		&expr.Payload{DestRegister: unix.NFT_REG32_02, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: unix.NFT_REG32_03},
	}
	setPriority = &expr.Meta{Key: expr.MetaKeyPRIORITY, SourceRegister: true, Register: register}
	clearHash   = clause{&expr.Immediate{Register: register, Data: make([]byte, 4)}, setPriority}
)

// hashAddresses has a fixed seed, so that the keys outlast a speaker.
func (h header) hashAddresses() clause {
	return clause{
		h.source(), h.destinationIn(unix.NFT_REG32_00 + h.addressType.Bytes/4),
		&expr.Hash{
			Type: expr.HashTypeJenkins, SourceRegister: register, DestRegister: register,
			Length: 2 * h.addressType.Bytes, Modulus: math.MaxUint32, Seed: 1,
		},
		setPriority,
	}
}

func flowIn(set *nftables.Set) clause { return slices.Concat(flowKey, clause{in(set)}) }

func flowNotIn(set *nftables.Set) clause {
	return slices.Concat(flowKey, clause{&expr.Lookup{SourceRegister: register, SetName: set.Name, Invert: true}})
}

// addFlow ends the rule if the set is full.
func addFlow(set *nftables.Set) clause    { return writeFlow(set, unix.NFT_DYNSET_OP_ADD) }
func updateFlow(set *nftables.Set) clause { return writeFlow(set, unix.NFT_DYNSET_OP_UPDATE) }
func deleteFlow(set *nftables.Set) clause { return writeFlow(set, dynsetDelete) }

func writeFlow(set *nftables.Set, operation uint32) clause {
	return slices.Concat(flowKey, clause{&expr.Dynset{Operation: operation, SetName: set.Name, SrcRegKey: register}})
}
