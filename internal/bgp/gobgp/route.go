package gobgp

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	api "github.com/osrg/gobgp/v3/api"
	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

var (
	ipv4Unicast = &api.Family{Afi: api.Family_AFI_IP, Safi: api.Family_SAFI_UNICAST}
	ipv6Unicast = &api.Family{Afi: api.Family_AFI_IP6, Safi: api.Family_SAFI_UNICAST}
)

// maxCommunityBytes leaves room in a message of 4096 bytes for the header, the other attributes and one prefix. With
// less room than that, GoBGP panics.
const maxCommunityBytes = 3900

// Attributes are what a route says besides its prefix.
type Attributes struct {
	NextHop netip.Addr
	// LocalPref goes only to an internal peer. 0 stands for the usual default, 100.
	LocalPref        uint32
	Communities      []uint32
	LargeCommunities [][3]uint32
}

// Equal reports whether a router would see no difference.
func (a Attributes) Equal(b Attributes) bool {
	return a.NextHop == b.NextHop && a.LocalPref == b.LocalPref &&
		slices.Equal(a.Communities, b.Communities) && slices.Equal(a.LargeCommunities, b.LargeCommunities)
}

// Announce adds a route to the table, or replaces the one to the same prefix.
func (s *Session) Announce(prefix netip.Prefix, attributes Attributes) error {
	standard, large := len(attributes.Communities), len(attributes.LargeCommunities)
	if 4*standard+12*large > maxCommunityBytes {
		return fmt.Errorf("the %d communities of %s do not fit in a BGP message; "+
			"take some out of its BGPAdvertisements", standard+large, prefix)
	}
	path, err := toPath(prefix, attributes)
	if err == nil {
		_, err = s.server.AddPath(context.Background(), &api.AddPathRequest{Path: path})
	}
	if err != nil {
		return fmt.Errorf("announcing %s: %w", prefix, err)
	}
	return nil
}

// Withdraw removes a route that was announced with these attributes.
func (s *Session) Withdraw(prefix netip.Prefix, attributes Attributes) error {
	// Deleting by the UUID that AddPath returns would scan the whole table.
	path, err := toPath(prefix, attributes)
	if err == nil {
		err = s.server.DeletePath(context.Background(), &api.DeletePathRequest{Path: path})
	}
	if err != nil {
		return fmt.Errorf("withdrawing %s: %w", prefix, err)
	}
	return nil
}

// toPath uses the API's binary fields, which spare a trip through protobuf for every attribute.
func toPath(prefix netip.Prefix, a Attributes) (*api.Path, error) {
	path := &api.Path{Family: ipv4Unicast}
	var nlri wire.AddrPrefixInterface
	if prefix.Addr().Is4() {
		nlri = wire.NewIPAddrPrefix(uint8(prefix.Bits()), prefix.Addr().String())
	} else {
		path.Family, nlri = ipv6Unicast, wire.NewIPv6AddrPrefix(uint8(prefix.Bits()), prefix.Addr().String())
	}
	var err error
	if path.NlriBinary, err = nlri.Serialize(); err != nil {
		return nil, err
	}
	for _, attribute := range a.toWire(nlri) {
		b, err := attribute.Serialize()
		if err != nil {
			return nil, err
		}
		path.PattrsBinary = append(path.PattrsBinary, b)
	}
	return path, nil
}

func (a Attributes) toWire(nlri wire.AddrPrefixInterface) []wire.PathAttributeInterface {
	list := []wire.PathAttributeInterface{wire.NewPathAttributeOrigin(wire.BGP_ORIGIN_ATTR_TYPE_IGP)}
	if a.NextHop.Is4() {
		list = append(list, wire.NewPathAttributeNextHop(a.NextHop.String()))
	} else {
		list = append(list, wire.NewPathAttributeMpReachNLRI(a.NextHop.String(), []wire.AddrPrefixInterface{nlri}))
	}
	if a.LocalPref != 0 {
		list = append(list, wire.NewPathAttributeLocalPref(a.LocalPref))
	}
	if len(a.Communities) > 0 {
		list = append(list, wire.NewPathAttributeCommunities(a.Communities))
	}
	if len(a.LargeCommunities) > 0 {
		large := make([]*wire.LargeCommunity, len(a.LargeCommunities))
		for i, c := range a.LargeCommunities {
			large[i] = wire.NewLargeCommunity(c[0], c[1], c[2])
		}
		list = append(list, wire.NewPathAttributeLargeCommunities(large))
	}
	return list
}
