package ipam

import (
	"net/netip"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/placement"
)

func TestAPIServersAddressIsNeverGivenOutEvenIfListedAlone(t *testing.T) {
	c := newCluster()
	c.setting.Reserved = map[netip.Addr]placement.Reservation{netip.MustParseAddr("10.0.0.40"): {ControlPlane: true}}
	c.setPools(newPool("alone", "10.0.0.40/32"))
	c.apply(newService("any"), newService("pinned", pinned("10.0.0.40")))
	c.mustBe(t, "any=PoolExhausted pinned=ReservedAddress")
}
