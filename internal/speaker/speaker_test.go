package speaker

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/announce/announcetest"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// rig is the speaker of the node birch, with its real loop and election, on a fake clock.
type rig struct {
	*announcetest.Host
	mirror  *fakeMirror
	reports *fakeReports
	history *fakeHistory
}

func withRig(t *testing.T, story func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Host: announcetest.NewHost(t)}
		pool := &config.Pool{
			Name: "lan", Ranges: []netipx.IPRange{netipx.MustParseIPRange("10.77.0.200-10.77.0.250")},
			L2: []config.L2Advertisement{{Name: "lan"}},
		}
		r.mirror = &fakeMirror{
			changed: make(chan struct{}), config: &config.Config{Pools: []*config.Pool{pool}},
			nodes:    map[string]*view.Node{"birch": announcetest.Node("birch", 11)},
			services: map[view.Key]*view.Service{},
		}
		r.reports, r.history = &fakeReports{host: r.Host}, &fakeHistory{host: r.Host}
		options := Options{Election: election.DefaultOptions(), Monitor: monitor.New()}
		options.Election.Node = "birch"
		s := newSpeaker(options, slog.New(slog.DiscardHandler), seams{
			mirror: r.mirror, settings: r.mirror, reports: r.reports, events: fakeEvents{host: r.Host},
			state: fakeState{}, history: r.history, dhcp: noDHCP{},
		}, r.Devices())
		go func() { _ = s.run(t.Context()) }() // only a device's task can fail, and the fakes have none
		r.Boot()
		story(r)
	})
}

func (r *rig) service(name, addr string) view.Key {
	key := view.Key{Namespace: "default", Name: name}
	r.mirror.services[key] = &view.Service{Key: key, Addresses: []netip.Addr{netip.MustParseAddr(addr)}}
	return key
}

// sync tells the speaker that the mirror has changed, and lets it settle.
func (r *rig) sync() {
	r.Pass(0)
	r.mirror.changed <- struct{}{}
	r.Pass(10 * time.Second)
}

func (r *rig) warns(reasons ...string) {
	r.Helper()
	var got []string
	for _, w := range r.reports.status.Warnings {
		got = append(got, w.Reason)
	}
	if !slices.Equal(got, reasons) {
		r.Fatalf("the warnings are %+v; want %v", r.reports.status.Warnings, reasons)
	}
}

func TestAddressIsAnsweredThenAnnouncedThenReportedAndLaterWithdrawn(t *testing.T) {
	withRig(t, func(r *rig) {
		web := r.service("web", "10.77.0.200")
		r.sync()
		r.Did("answer 10.77.0.200", "announce 10.77.0.200", "report web [10.77.0.200] [eth0]")
		r.Did(`event web announcing from node "birch" with protocol "layer2": 10.77.0.200 on eth0`)
		if got := r.reports.status.Links[0].Announced; !slices.Equal(got, []string{"10.77.0.200"}) {
			r.Errorf("the Speaker lists %v", got)
		}
		r.Journal, r.mirror.services[web] = nil, nil
		r.sync()
		r.Did("forget 10.77.0.200", "report web [] []")
		r.DidNot("announce")
	})
}

func TestANodesOwnAddressIsReportedWhileItIsAdvertised(t *testing.T) {
	withRig(t, func(r *rig) {
		r.mirror.config.Pools[0].Ranges[0] = netipx.MustParseIPRange("10.77.0.11-10.77.0.11")
		r.service("web", "10.77.0.11")
		r.sync()
		r.Did("report web [10.77.0.11] [eth0]")
		r.Did(`event web announcing from node "birch" with protocol "layer2": 10.77.0.11 on eth0 (NodeAddress`)
		r.DidNot("answer")
		r.Journal, r.mirror.config.Pools[0].L2 = nil, nil
		r.sync()
		r.Did("report web [] []")
	})
}

func TestNothingIsClaimedUntilOtherSpeakersCanKnowTheLinks(t *testing.T) {
	withRig(t, func(r *rig) {
		r.service("web", "10.77.0.200")
		r.mirror.nodes["birch"].Speaker = nil
		r.sync()
		r.DidNot("answer")
		if len(r.reports.status.Links) != 1 {
			r.Fatalf("the links are not published: %+v", r.reports.status)
		}
		r.mirror.nodes["birch"] = announcetest.Node("birch", 11)
		r.sync()
		r.Did("answer 10.77.0.200")
	})
}

func TestBGPStartsOnlyWhenItHasEveryRoute(t *testing.T) {
	withRig(t, func(r *rig) {
		for i := range 50 {
			r.service(fmt.Sprint("web", i), fmt.Sprint("10.77.0.", 200+i))
		}
		r.sync()
		for i := range 50 {
			r.Did(fmt.Sprint("route 10.77.0.", 200+i), "start BGP")
		}
	})
}

func TestEveryHolderOfASharedAddressGetsOneEvent(t *testing.T) {
	withRig(t, func(r *rig) {
		r.service("web", "10.77.0.200")
		r.service("dns", "10.77.0.200")
		r.sync()
		r.Did("event web")
		r.Did("event dns")
		r.Journal = nil
		r.sync()
		r.DidNot("event")
	})
}

func TestRestartedSpeakerResumesWithoutAnEventOrAGapInItsReport(t *testing.T) {
	withRig(t, func(r *rig) {
		web := r.service("web", "10.77.0.200")
		r.mirror.statuses = []view.L2Status{{Name: "own", UID: "1", Service: web, Node: "birch"}}
		r.sync()
		r.Did("report web [10.77.0.200]")
		r.DidNot("report web []")
		r.DidNot("event")
	})
}

func TestReportOfANodeThatIsGoneIsDeleted(t *testing.T) {
	withRig(t, func(r *rig) {
		web := r.service("web", "10.77.0.200")
		r.mirror.statuses = []view.L2Status{{Name: "stale", UID: "1", Service: web, Node: "oak"}}
		r.sync()
		r.Did("answer 10.77.0.200", "delete stale")
	})
}

func TestLinkThatCannotBeOpenedIsWarnedOfAndTriedAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		r.service("web", "10.77.0.200")
		r.LinkFailure = errors.New("interface eth0: operation not permitted")
		r.sync()
		r.warns("LinkUnavailable")
		r.LinkFailure = nil
		r.Pass(10 * time.Second)
		r.warns()
		r.Did("answer 10.77.0.200")
	})
}

func TestStrictReversePathFilterIsWarnedOfOnlyOnALinkInUse(t *testing.T) {
	withRig(t, func(r *rig) {
		lan := announcetest.Card(announcetest.Link(11))
		uplink := announcetest.Card(view.Link{Name: "eth1", MAC: view.MAC{2, 5: 99}})
		lan.RPFilter, uplink.BestDefault = 1, true
		r.Interfaces <- []host.Interface{lan, uplink}
		r.sync()
		r.warns()
		r.service("web", "10.77.0.200")
		r.sync()
		r.warns("ReversePathFilter")
	})
}
