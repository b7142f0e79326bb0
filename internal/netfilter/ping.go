package netfilter

import (
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// ping has the kernel answer ping for the announced addresses, by translating them to one of the node's own.
//
// Under IPVS every node has every address, and kube-proxy refuses a ping to it. So there each node answers.
type ping struct {
	*table
	// self maps the protocol ICMP to an address of this node.
	addresses, forIPVS, self map[header]*nftables.Set
}

func newPing(r *Rules) *ping {
	p := &ping{
		addresses: map[header]*nftables.Set{}, forIPVS: map[header]*nftables.Set{}, self: map[header]*nftables.Set{},
	}
	p.table = r.newTable(nftables.TableFamilyINet, purpose{
		suffix: "_ping", job: "ping", loss: "its addresses answer no ping", modules: "nft_chain_nat and nft_nat",
	})
	fromOthers := p.hook("prerouting", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, atDNAT)
	fromHere := p.hook("output", nftables.ChainTypeNAT, nftables.ChainHookOutput, atDNAT)
	for _, h := range headers() {
		p.addresses[h] = p.set(&nftables.Set{Name: "addresses" + h.version, KeyType: h.addressType})
		p.forIPVS[h] = p.set(&nftables.Set{Name: "for_ipvs" + h.version, KeyType: h.addressType})
		p.self[h] = p.set(&nftables.Set{
			Name: "self" + h.version, KeyType: nftables.TypeInetProto, IsMap: true, DataType: h.addressType,
		})
		for _, set := range []*nftables.Set{p.addresses[h], p.forIPVS[h]} {
			toSelf := clause{
				h.destination(), in(set), meta(expr.MetaKeyL4PROTO), lookUp(p.self[h]),
				&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(h.family), RegAddrMin: register},
			}
			fromOthers.add(h.icmpType(h.echoRequest), h.isFamily(), toSelf)
			fromHere.add(h.icmpType(h.echoRequest), h.isFamily(), toSelf)
		}
	}
	return p
}

func (p *ping) answer(addr netip.Addr) {
	if set := p.addresses[headerOf(addr)]; set != nil {
		p.put(group{addr: addr}, []element{{set: set, key: raw(addr), lifetime: shortLifetime}})
	}
}

func (p *ping) answerForIPVS(addr netip.Addr, answer bool) {
	var elements []element
	if set := p.forIPVS[headerOf(addr)]; set != nil && answer {
		elements = []element{{set: set, key: raw(addr), lifetime: shortLifetime}}
	}
	p.put(group{"ipvs", addr}, elements)
}

func (p *ping) setSelf(own []netip.Addr) {
	var elements []element
	for _, addr := range own {
		if h := headerOf(addr); h.has(addr) && p.self[h] != nil {
			key := string([]byte{h.icmp})
			elements = append(elements, element{set: p.self[h], key: key, value: raw(addr), lifetime: shortLifetime})
		}
	}
	p.put(group{name: "self"}, elements)
}
