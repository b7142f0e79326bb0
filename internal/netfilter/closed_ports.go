package netfilter

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/view"
)

var protocolNumbers = map[string]byte{"TCP": unix.IPPROTO_TCP, "UDP": unix.IPPROTO_UDP, "SCTP": unix.IPPROTO_SCTP}

// closedPorts has the kernel refuse the ports of an announced address that none of its Services has. The rules run
// after kube-proxy's, so that whatever another program translates is not theirs, and before routing, which would send
// redirects.
type closedPorts struct {
	*table
	addresses, ports map[header]*nftables.Set
}

func newClosedPorts(r *Rules) *closedPorts {
	c := &closedPorts{addresses: map[header]*nftables.Set{}, ports: map[header]*nftables.Set{}}
	c.table = r.newTable(nftables.TableFamilyINet, purpose{
		job: "refusing closed ports", loss: "a client of a closed port waits for its own timeout",
		modules: "nft_ct and nft_reject_inet",
	})
	fromOthers := c.hook("prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, afterDNAT)
	fromHere := c.hook("output", nftables.ChainTypeFilter, nftables.ChainHookOutput, afterDNAT)
	unreachable := clause{&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH}}
	for _, h := range headers() {
		c.addresses[h] = c.set(&nftables.Set{Name: "addresses" + h.version, KeyType: h.addressType})
		c.ports[h] = c.set(&nftables.Set{Name: "ports" + h.version, KeyType: h.portType()})
		announced := append(h.isFamily(), h.destination(), in(c.addresses[h]))
		untranslated := c.chain("untranslated" + h.version)
		fromOthers.add(announced, goTo(untranslated.Name))
		fromHere.add(state(expr.CtStateBitNEW), announced, goTo(untranslated.Name))
		// A Service's own port is left to kube-proxy. An answer from here would make a node without its rules look fit.
		untranslated.add(h.isFamily(), h.destinationAndPort(), clause{in(c.ports[h])}, accept)
		untranslated.add(reset)
		untranslated.add(protocol(unix.IPPROTO_UDP), unreachable)
		untranslated.add(protocol(unix.IPPROTO_SCTP), unreachable)
		untranslated.add(drop)
	}
	return c
}

func (c *closedPorts) allBut(addr netip.Addr, ports []view.Port) {
	h := headerOf(addr)
	if c.addresses[h] == nil {
		return
	}
	address := element{set: c.addresses[h], key: raw(addr), lifetime: shortLifetime}
	c.put(group{addr: addr}, append(portElements(c.ports[h], addr, ports), address))
}

// portElements are for a set of portType.
func portElements(set *nftables.Set, addr netip.Addr, ports []view.Port) (elements []element) {
	// Services that share an address can list the same port, until the controller parts them.
	seen := map[view.Port]bool{}
	for _, port := range ports {
		if !seen[port] {
			elements = append(elements, element{set: set, key: portKey(addr, port), lifetime: shortLifetime})
		}
		seen[port] = true
	}
	return elements
}

// portType is the type of what destinationAndPort loads.
func (h header) portType() nftables.SetDatatype {
	return nftables.MustConcatSetType(h.addressType, nftables.TypeInetProto, nftables.TypeInetService)
}

// portKey is a key of portType.
func portKey(addr netip.Addr, port view.Port) string {
	number := binary.BigEndian.AppendUint16(nil, uint16(port.Number))
	return string(slices.Concat(addr.AsSlice(), []byte{protocolNumbers[port.Protocol], 0, 0, 0}, number, []byte{0, 0}))
}
