package netfilter

import (
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
)

// copier is a statement that sends a copy of a packet, unchanged but for its TTL, to a neighbour. Both kinds end in the
// same code of the kernel's.
type copier int

const (
	dup copier = iota
	// tee is the target of iptables. Talos's kernel has that, and no dup for IP.
	tee
)

// teeInfoLength is that of struct xt_tee_tginfo: the neighbour, an interface's name, and a pointer of the kernel's.
const teeInfoLength = 16 + 16 + 8

// findCopier returns the first that the kernel takes. If it takes none, the table's failure will tell the user.
func (t *table) findCopier(h header) copier {
	for _, c := range t.owner.copiers {
		if t.try(c.to(h.loopback())) == nil {
			return c
		}
	}
	return dup
}

func (c copier) to(neighbour netip.Addr) clause {
	if c == dup {
		return clause{&expr.Immediate{Register: register, Data: neighbour.AsSlice()}, &expr.Dup{RegAddr: register}}
	}
	info := make(xt.Unknown, teeInfoLength)
	copy(info, neighbour.AsSlice())
	return clause{&expr.Target{Name: "TEE", Rev: 1, Info: &info}}
}

// toFound returns the rules of a chain that copies a packet to the neighbour which a lookup leaves in the register.
// The statements of prepare come between the two. TEE reads no register, so it needs a rule for each neighbour.
func (c copier) toFound(lookup, prepare clause, neighbours []netip.Addr) (rules []clause) {
	if c == dup {
		return []clause{slices.Concat(lookup, prepare, clause{&expr.Dup{RegAddr: register}})}
	}
	for _, addr := range neighbours {
		found := clause{compare(expr.CmpOpEq, addr.AsSlice()...)}
		rules = append(rules, slices.Concat(lookup, found, prepare, c.to(addr), back))
	}
	return rules
}
