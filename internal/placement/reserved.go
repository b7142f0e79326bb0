package placement

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Reservation says why an address is given out only if a pool lists it alone.
type Reservation struct {
	// What names the address's use: the gateway of eth0 on node "birch".
	What string
	// Node is the node that carries the address itself. If it is empty, the address is a link's network, broadcast
	// or gateway address, which matters only to pools that are announced on layer 2.
	Node string
	// InNodeStatus is true if the Node object lists the address.
	InNodeStatus bool
	// ControlPlane is true for the API server's own address, which no Service may have even if a pool lists it alone.
	ControlPlane bool
}

// ControlPlaneRefusal says why a Service cannot have the API server's address.
func ControlPlaneRefusal(addr netip.Addr) *reason.Why {
	return &reason.Why{
		Reason: ReservedAddress, Detail: fmt.Sprintf("%s is %s", addr, controlPlaneUse),
		Fix: "give the Service another address",
	}
}

const controlPlaneUse = "the API server's address, which fairlead control-plane holds"

// Reserved returns the addresses that the nodes and their links already use. The caller must not change it.
func (c *Cluster) Reserved() map[netip.Addr]Reservation { return c.reserved }

func reservations(nodes []*view.Node) map[netip.Addr]Reservation {
	reserved := map[netip.Addr]Reservation{}
	for _, node := range nodes {
		own := Reservation{What: fmt.Sprintf("an address of node %q", node.Name), Node: node.Name}
		carry := func(addr netip.Addr) {
			// A node that is down still lists an address that a failover tool has since moved to another.
			if reserved[addr].Node == "" || node.HasRunningSpeaker() {
				own.InNodeStatus = slices.Contains(node.Addresses, addr)
				reserved[addr] = own
			}
		}
		for _, addr := range node.Addresses {
			carry(addr)
		}
		if node.Speaker == nil {
			continue
		}
		for _, link := range node.Speaker.Links {
			for addr, use := range linkAddresses(link) {
				if _, taken := reserved[addr]; !taken {
					reserved[addr] = Reservation{
						What: fmt.Sprintf("the %s of %s on node %q", use, link.Name, node.Name),
					}
				}
			}
			for _, prefix := range link.Addresses {
				carry(prefix.Addr())
			}
		}
	}
	for _, node := range nodes {
		if node.Speaker != nil {
			for _, addr := range node.Speaker.ControlPlanes {
				reserved[addr] = Reservation{What: controlPlaneUse, ControlPlane: true}
			}
		}
	}
	return reserved
}

func linkAddresses(link view.Link) map[netip.Addr]string {
	uses := map[netip.Addr]string{}
	for _, prefix := range link.Addresses {
		// A /31 or /127 has two hosts and nothing else (RFC 3021, RFC 6164).
		if prefix.Bits() >= prefix.Addr().BitLen()-1 {
			continue
		}
		// In IPv6 the first address is every router's anycast address.
		uses[prefix.Masked().Addr()] = "network address"
		if prefix.Addr().Is4() {
			uses[netipx.PrefixLastIP(prefix)] = "broadcast address"
		}
	}
	for _, gateway := range link.Gateways {
		uses[gateway] = "gateway"
	}
	return uses
}
