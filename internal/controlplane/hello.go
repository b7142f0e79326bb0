package controlplane

import (
	"encoding/json"
	"errors"
	"math"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// longestHello fits IPv6's least MTU, with the headers.
const longestHello = 1200

// hello is what a member sends twice a second, and on a change. Members of two releases hear each other during an
// upgrade, so fields may be added, but none changed.
type hello struct {
	// Address is the control plane's. It keeps clusters that share a LAN apart.
	Address netip.Addr `json:"fairlead"`
	Name    string     `json:"name"`
	// MACs are its link's, and then those of the ports of a bond.
	MACs []view.MAC `json:"macs"`
	// Own is where its API server listens. LinkLocal is for probes in IPv6.
	Own       netip.Prefix `json:"own"`
	LinkLocal netip.Addr   `json:"linkLocal,omitzero"`

	// Challenge is what the receiver must give as the Response in its own hellos. A broadcast has neither.
	Challenge uint64 `json:"challenge,omitempty"`
	Response  uint64 `json:"response,omitempty"`

	// Running is false until it knows who holds the address, and again when it stops.
	Running bool `json:"running,omitempty"`
	// Server is its own finding about its API server.
	Server report.Health `json:"server"`
	// OnInterface is true while another program has put the address on its link.
	OnInterface bool `json:"onInterface,omitempty"`
	Holding     bool `json:"holding,omitempty"`
	// Former names the member that held the address before the last move, for one that has restarted since.
	Former string `json:"former,omitempty"`
	// Failed names the member from which it took the address because that machine had stopped answering.
	Failed string `json:"failed,omitempty"`
	// Clients are some of the connections through it, which must be told if it dies.
	Clients []netip.AddrPort `json:"clients,omitempty"`
}

func (h hello) encode() []byte {
	datagram, _ := json.Marshal(h) // none of its types can fail
	return datagram
}

// fit returns as many of the clients as the hello has room for, whoever gets it.
func (h hello) fit(clients []netip.AddrPort) []netip.AddrPort {
	h.Challenge, h.Response = math.MaxUint64, math.MaxUint64
	room := longestHello - len(h.encode()) - len(`,"clients":[]`)
	for i, client := range clients {
		if room -= len(client.String()) + len(`"",`); room < 0 {
			return clients[:i]
		}
	}
	return clients
}

// parseHello reads a datagram that came from a MAC. It takes only a hello about the address, from a host that claims
// a place on the subnet.
func parseHello(datagram []byte, from view.MAC, address netip.Addr, subnet netip.Prefix) (h hello, err error) {
	if len(datagram) > longestHello {
		return hello{}, errors.New("it is too long")
	}
	if err := json.Unmarshal(datagram, &h); err != nil {
		return hello{}, err
	}
	isGroup := func(mac view.MAC) bool { return mac[0]&1 != 0 || mac == view.MAC{} }
	isImpossible := func(c netip.AddrPort) bool {
		return !c.Addr().IsGlobalUnicast() || c.Addr().BitLen() != address.BitLen() || c.Addr().Zone() != ""
	}
	switch own := h.Own.Addr(); {
	case h.Address != address:
		return hello{}, errors.New("it is about another address")
	case !report.ValidName(h.Name) || (h.Former != "" && !report.ValidName(h.Former)) || !h.Server.Valid():
		return hello{}, errors.New("a name or its health is not valid")
	case !slices.Contains(h.MACs, from) || slices.ContainsFunc(h.MACs, isGroup):
		return hello{}, errors.New("it does not come from the MAC that it names")
	case !subnet.Contains(own) || own == subnet.Addr() || own == address:
		return hello{}, errors.New("its sender's address is not another host's on the subnet")
	case h.LinkLocal.IsValid() && (!h.LinkLocal.Is6() || !h.LinkLocal.IsLinkLocalUnicast() || h.LinkLocal.Zone() != ""):
		return hello{}, errors.New("its link-local address is not one")
	}
	h.Clients = slices.DeleteFunc(h.Clients, isImpossible)
	return h, nil
}

// link describes the sender's link to the election.
func (h hello) link(name string) view.Link {
	link := view.Link{Name: name, MAC: h.MACs[0], PortMACs: h.MACs[1:], Addresses: []netip.Prefix{h.Own}}
	if h.LinkLocal.IsValid() {
		link.Addresses = append(link.Addresses, netip.PrefixFrom(h.LinkLocal, 64))
	}
	return link
}

// sharesIdentity reports whether two hellos have a name, a MAC or an address in common.
func (h hello) sharesIdentity(other hello) bool {
	return h.Name == other.Name || h.Own.Addr() == other.Own.Addr() ||
		slices.ContainsFunc(h.MACs, func(mac view.MAC) bool { return slices.Contains(other.MACs, mac) })
}

func (h hello) sameIdentity(other hello) bool {
	return h.Name == other.Name && h.Own.Addr() == other.Own.Addr() && h.MACs[0] == other.MACs[0]
}
