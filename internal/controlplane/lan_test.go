package controlplane

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/host"
)

func TestLinkIsTheOneOnTheAddressesSubnet(t *testing.T) {
	card := func(name string, addresses ...string) host.Interface {
		i := host.Interface{Type: "device", Up: true, Ethernet: true, Index: len(name)}
		for i.Name = name; len(addresses) > 0; addresses = addresses[1:] {
			i.Addresses = append(i.Addresses, netip.MustParsePrefix(addresses[0]))
		}
		return i
	}
	all := []host.Interface{
		card("wan", "198.51.100.7/24"), card("lan0", "10.77.0.40/24", "10.77.0.11/24", "fe80::1/64", "fd77::11/64"),
	}
	for _, test := range []struct{ address, named, want string }{
		{"10.77.0.41", "", "lan0 10.77.0.40/24"},
		{"10.77.0.40", "", "lan0 10.77.0.11/24"},
		{"fd77::40", "", "lan0 fd77::11/64"},
		{"10.9.0.1", "wan", "wan 198.51.100.7/24"},
		{"10.9.0.1", "", "no interface has an address of its own on the subnet of 10.9.0.1"},
		{"fd77::40", "wan", `--interface "wan" is not`},
		{"10.77.0.41", "eth9", `--interface "eth9" is not`},
	} {
		_, at, err := attach(all, netip.MustParseAddr(test.address), test.named)
		got := at.name + " " + at.own.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
