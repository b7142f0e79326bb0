package placement

import (
	"fmt"
	"net/netip"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The reasons that only BGP has for leaving an address unannounced.
const (
	NoPeer            reason.Reason = "NoPeer"
	LocalPrefConflict reason.Reason = "LocalPrefConflict"
)

func noBGPAdvertisement(addr netip.Addr, pool *config.Pool) *reason.Why {
	if len(pool.BGP) == 0 {
		return noL2Advertisement(addr, pool)
	}
	names := make([]string, len(pool.BGP))
	for i, ad := range pool.BGP {
		names[i] = ad.Name
	}
	return &reason.Why{
		Reason: NoAdvertisement,
		Detail: fmt.Sprintf(
			"nothing announces %s: the serviceSelectors of BGPAdvertisement %s do not match the Service", addr,
			quoted(names)),
		Fix: "label the Service to match, or widen the selectors",
	}
}

func (c *Cluster) noAdvertiser(
	furthest offer, addr netip.Addr, ads []*config.BGPAdvertisement, holders []Holder,
) *reason.Why {
	switch furthest.unmet {
	case needPeer:
		return c.noPeer(addr, ads)
	case needFamily:
		return noPeerOfFamily(addr)
	case needOneLocalPref:
		return furthest.clash
	default:
		return noNode(furthest.unmet, addr, bgpAdNames(ads), holders)
	}
}

func (c *Cluster) noPeer(addr netip.Addr, ads []*config.BGPAdvertisement) *reason.Why {
	if len(c.Config.Peers) == 0 {
		return &reason.Why{
			Reason: NoPeer,
			Detail: fmt.Sprintf("%s covers %s, but no BGPPeer is in force", bgpAdNames(ads), addr),
			Fix:    "create a BGPPeer for your router, or fix the one whose Ready condition is False",
		}
	}
	var listed, meant []string
	for _, ad := range ads {
		listed = append(listed, ad.Peers...)
		for _, peer := range c.Config.Peers {
			if ad.SendsTo(peer.Name) {
				meant = append(meant, peer.Name)
			}
		}
	}
	if len(meant) == 0 {
		return &reason.Why{
			Reason: NoPeer,
			Detail: fmt.Sprintf("%s sends %s only to %s, and no BGPPeer of such a name is in force",
				bgpAdNames(ads), addr, quoted(listed)),
			Fix: "list the names of BGPPeer objects under peers, or leave it out to mean all",
		}
	}
	return &reason.Why{
		Reason: NoPeer,
		Detail: fmt.Sprintf("the nodeSelectors of BGPPeer %s match no node that may announce %s", quoted(meant), addr),
		Fix:    "label a node to match, or widen the selectors",
	}
}

func noPeerOfFamily(addr netip.Addr) *reason.Why {
	family, other := "IPv6", "IPv4"
	if addr.Is4() {
		family, other = other, family
	}
	return &reason.Why{
		Reason: NoPeer,
		Detail: fmt.Sprintf("every BGPPeer that could hear of %s has an %s address, and so takes only %s routes",
			addr, other, other),
		Fix: fmt.Sprintf("set dualStackAddressFamily on one, or add a BGPPeer with the router's %s address", family),
	}
}

func localPrefClash(a, b Route) *reason.Why {
	return &reason.Why{
		Reason: LocalPrefConflict,
		Detail: fmt.Sprintf("BGPAdvertisements %q and %q both send %s to BGPPeer %q, with localPref %d and %d",
			a.Advertisement.Name, b.Advertisement.Name, a.Prefix, a.Peer, a.Advertisement.LocalPref,
			b.Advertisement.LocalPref),
		Fix: "give them one localPref, or selectors or peers that do not overlap",
	}
}

func bgpAdNames(ads []*config.BGPAdvertisement) string {
	names := make([]string, len(ads))
	for i, ad := range ads {
		names[i] = ad.Name
	}
	return "BGPAdvertisement " + quoted(names)
}
