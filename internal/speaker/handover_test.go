package speaker

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/announce/announcetest"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var webAddress = netip.MustParseAddr("10.77.0.200")

// takeFromCedar has the rig's speaker take an address from a node that is no longer Ready, or has no Lease.
func (r *rig) takeFromCedar(lease view.LeaseState) {
	cedar := announcetest.Node("cedar", 12)
	cedar.Ready, cedar.Lease = false, lease
	r.mirror.nodes["cedar"] = cedar
	r.service("web", webAddress.String())
	r.mirror.changed <- struct{}{}
	r.Pass(time.Millisecond)
	mac := cedar.Speaker.Links[0].MAC
	claim := frame.Frame{Kind: frame.Announcement, Src: mac, MAC: mac, Address: webAddress}
	r.Hear(layer2.Heard{Link: "eth0", Frame: claim})
	r.Pass(5 * time.Second)
}

func TestHandOverIsInTheKernelBeforeTheFirstAnswerOrAnnouncement(t *testing.T) {
	withRig(t, func(r *rig) {
		r.takeFromCedar(view.LeaseHeld)
		r.Did("offer 10.77.0.200 to cedar", "answer 10.77.0.200", "announce 10.77.0.200")
		if d := r.reports.status.HandOver; !d.Enabled {
			r.Errorf("the Speaker says %+v", d)
		}
	})
}

func TestNoDatagramIsOfferedToANodeWhoseSpeakerHasGone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.takeFromCedar(view.LeaseGone)
		r.Did("announce 10.77.0.200")
		r.DidNot("offer")
	})
}

func TestWithoutTheRulesAnAddressStillMovesAndTheSpeakerSaysWhy(t *testing.T) {
	withRig(t, func(r *rig) {
		r.TableOff = &reason.Why{Reason: "NoNetAdmin"}
		r.sync()
		r.takeFromCedar(view.LeaseHeld)
		r.Did("announce 10.77.0.200")
		if d := r.reports.status.HandOver; d.Enabled || d.Off.Reason != "NoNetAdmin" {
			r.Errorf("the Speaker says %+v", d)
		}
	})
}

func TestSharedAddressKeepsEveryHoldersPortsOpenUntilANodeCarriesIt(t *testing.T) {
	withRig(t, func(r *rig) {
		ports := []view.Port{{Protocol: "UDP", Number: 53}, {Protocol: "TCP", Number: 80}}
		r.mirror.services[r.service("dns", webAddress.String())].Ports = ports[:1]
		r.mirror.services[r.service("web", webAddress.String())].Ports = ports[1:]
		r.sync()
		if got := r.Announced[webAddress]; !slices.Equal(got, ports) {
			r.Fatalf("the open ports are %v; want %v", got, ports)
		}
		loopback := host.Interface{Index: 1, Up: true}
		loopback.Addresses = []netip.Prefix{netip.PrefixFrom(webAddress, 32)}
		r.Interfaces <- []host.Interface{announcetest.Card(announcetest.Link(11)), loopback}
		r.Pass(time.Second)
		if len(r.Announced) > 0 {
			r.Errorf("the node's own address is not left alone: %v", r.Announced)
		}
	})
}
