package ipam

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// onPrefix puts pool "lan" on an IPv6 prefix, which may be empty, after it has been on fd0a::/64.
func (c *cluster) onPrefix(prefix string) {
	const pool = `{"apiVersion": "metallb.io/v1beta1", "kind": "IPAddressPool",
		"metadata": {"name": "lan", "namespace": "lb"}, "spec": {"addresses": ["10.0.0.1-9", "subnet6+f0-f3"]}}`
	subnet := config.Subnet{Former: []netip.Prefix{netip.MustParsePrefix("fd0a::/64")}}
	subnet.Prefix, _ = netip.ParsePrefix(prefix)
	objects, _ := document.Parse(pool)
	c.setting.Config = config.Load(config.Input{
		Namespace: "lb", Objects: objects,
		Memory: config.Memory{}.WithSubnets(config.Subnets{"lan": {view.IPv6: subnet}}),
	}).Config
	c.Configure(c.setting)
}

func TestServicesKeepTheirHostNumbersWhenThePrefixChanges(t *testing.T) {
	for _, restart := range []bool{false, true} {
		c := newCluster()
		c.setting.RenumberStranded = restart
		c.onPrefix("fd0a::/64")
		c.apply(newService("gone", ipv6Only), newService("a", requireDual, fromPool("lan")),
			newService("b", ipv6Only, sharing("k", "TCP", 80)), newService("c", ipv6Only, sharing("k", "TCP", 443)))
		c.announce()
		c.remove("gone")

		c.onPrefix("fd0b::/64")
		c.apply(newService("d", ipv6Only), newService("e", ipv6Only))
		if restart {
			c.restart()
		}
		c.decide()
		if released := c.of("a").Released; len(released) != 1 || released[0].Reason != PrefixChanged {
			t.Errorf("released %v", released)
		}
		c.converge()
		if got, want := c.String(), "a=10.0.0.1+fd0b::f1 b=fd0b::f2 c=fd0b::f2 d=fd0b::f0 e=fd0b::f3"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAServiceThatAsksForItsAddressDoesNotFollow(t *testing.T) {
	c := newCluster()
	c.onPrefix("fd0a::/64")
	c.apply(newService("a", ipv6Only, pinned("fd0a::f1")))
	c.announce()
	c.onPrefix("fd0b::/64")
	if c.converge(); c.String() != "a=fd0a::f1!Stranded" {
		t.Errorf("got %s", c)
	}
}

func TestWhileAPoolHasNoPrefixServicesKeepTheirAddressesOrSayWhyNot(t *testing.T) {
	c := newCluster()
	c.setting.RenumberStranded = true
	c.onPrefix("fd0a::/64")
	c.apply(newService("a", ipv6Only))
	c.announce()
	c.onPrefix("")
	c.apply(newService("b", ipv6Only))
	c.converge()
	if c.String() != "a=fd0a::f0!Stranded b=PoolBroken" ||
		!strings.Contains(c.of("b").Refusal.Detail, `pool "lan": "subnet6+f0-f3" has no addresses`) {
		t.Errorf("got %s, with %v", c, c.of("b").Refusal)
	}
	c.onPrefix("fd0b::/64")
	if c.converge(); c.String() != "a=fd0b::f0 b=fd0b::f1" {
		t.Errorf("got %s", c)
	}
}
