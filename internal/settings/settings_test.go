package settings

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// cluster has one pool, and counts how often that is read.
type cluster struct {
	addresses string
	stored    map[string]string
	held      netip.Addr
	reads     int
}

func (c *cluster) ConfigInput() config.Input {
	c.reads++
	text := "{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: lan}, spec: {addresses: [" +
		c.addresses + "]}}"
	return config.Input{Namespace: "ns", ConfigMaps: []config.ConfigMap{
		{Namespace: "ns", Name: "pools", Labelled: true, Data: map[string]string{"lan": text}},
	}}
}

func (c *cluster) StoredMemory() map[string]string           { return c.stored }
func (c *cluster) HeldAddresses(yield func(netip.Addr) bool) { yield(c.held) }

func (c *cluster) store(t *testing.T, controller *Settings) {
	t.Helper()
	var err error
	if c.stored, err = controller.Remember(c.HeldAddresses).Encode(); err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, c *cluster) (controller, speaker *Settings) {
	log := slog.New(slog.DiscardHandler)
	controller, speaker = ForController(c, log, false), ForSpeaker(c, log)
	controller.Update(true)
	c.store(t, controller)
	speaker.Update(true)
	return controller, speaker
}

func TestALeaseParsesNoObjectAgain(t *testing.T) {
	c := &cluster{addresses: "dhcp", held: netip.MustParseAddr("10.0.0.7")}
	controller, speaker := start(t, c)
	c.reads = 0
	lease := v1alpha1.DHCPLease{Pool: "lan", MAC: "02:00:00:00:00:01"}
	publish := func() (replanned bool) {
		controller.SetLeases([]v1alpha1.DHCPLease{lease})
		c.store(t, controller)
		return speaker.Update(false)
	}

	if lease.Address = c.held; !publish() || speaker.Config().PoolOf(c.held) == nil {
		t.Error("the speaker does not have the leased address")
	}
	if detail := controller.Loaded().Statuses[0].Why.Detail; !strings.Contains(detail, "1 of 16 leases: 10.0.0.7") {
		t.Errorf("the verdict says %q", detail)
	}
	if lease.Revision++; publish() || speaker.Config().Leases[0] != lease {
		t.Errorf("a renewal had the speaker plan again, or did not reach it: %+v", speaker.Config().Leases)
	}
	lease.Address, lease.Former = netip.Addr{}, c.held
	if !publish() || speaker.Config().PoolOf(c.held) != nil || speaker.Config().AnnouncingPool(c.held) == nil {
		t.Error("the address of an ended lease is not retired")
	}
	if c.reads > 0 {
		t.Errorf("the objects were read %d times", c.reads)
	}
}

func TestASpeakerFollowsTheStoredVersionOfABrokenPool(t *testing.T) {
	c := &cluster{addresses: "10.0.0.1"}
	controller, speaker := start(t, c)
	c.addresses = "10.0.0.2"
	controller.Update(true)
	c.addresses = "nonsense"
	controller.Update(true)
	speaker.Update(true)
	c.store(t, controller)
	if !speaker.Update(false) || speaker.Config().PoolOf(netip.MustParseAddr("10.0.0.2")) == nil {
		t.Errorf("the speaker has %v", speaker.Config().Pools[0].Ranges)
	}
}

func TestADamagedMemoryTakesNoLeaseFromASpeaker(t *testing.T) {
	c := &cluster{addresses: "dhcp", held: netip.MustParseAddr("10.0.0.7")}
	controller, speaker := start(t, c)
	controller.SetLeases([]v1alpha1.DHCPLease{{Pool: "lan", DHCPState: v1alpha1.DHCPState{Address: c.held}}})
	c.store(t, controller)
	speaker.Update(false)
	for _, c.stored = range []map[string]string{{"format": "1", "state.json": "{"}, nil} {
		if speaker.Update(true); speaker.Config().PoolOf(c.held) == nil {
			t.Errorf("with %v stored the address is in no pool", c.stored)
		}
	}
}
