package speaker

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// rig is the speaker of the node birch, with its real loop and election, on a fake clock.
type rig struct {
	*testing.T
	journal    journal
	mirror     *fakeMirror
	reports    *fakeReports
	wire       *fakeWire
	table      *fakeTable
	interfaces chan []layer2.Interface
}

func lanLink(number byte) view.Link {
	own := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 77, 0, number}), 24)
	return view.Link{Name: "eth0", MAC: view.MAC{2, 5: number}, Addresses: []netip.Prefix{own}}
}

func card(link view.Link) layer2.Interface {
	return layer2.Interface{Link: link, Index: int(link.MAC[5]), Type: "device", Up: true, Ethernet: true}
}

func runningNode(name string, number byte) *view.Node {
	speaker := &view.Speaker{Links: []view.Link{lanLink(number)}}
	return &view.Node{Name: name, Ready: true, Lease: view.LeaseHeld, Speaker: speaker}
}

func withRig(t *testing.T, story func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, interfaces: make(chan []layer2.Interface)}
		pool := &config.Pool{
			Name: "lan", Ranges: []netipx.IPRange{netipx.MustParseIPRange("10.77.0.200-10.77.0.250")},
			L2: []config.L2Advertisement{{Name: "lan"}},
		}
		r.mirror = &fakeMirror{
			changed: make(chan struct{}), config: &config.Config{Pools: []*config.Pool{pool}},
			nodes: map[string]*view.Node{"birch": runningNode("birch", 11)}, services: map[view.Key]*view.Service{},
		}
		r.reports = &fakeReports{journal: &r.journal}
		r.wire = &fakeWire{journal: &r.journal, frames: make(chan layer2.Heard, 16)}
		r.table = &fakeTable{journal: &r.journal, announced: map[netip.Addr][]view.Port{}}
		options := Options{Election: election.DefaultOptions(), Monitor: monitor.New()}
		options.Election.Node = "birch"
		s := newSpeaker(options, slog.New(slog.DiscardHandler), seams{
			mirror: r.mirror, reports: r.reports, events: fakeEvents{journal: &r.journal}, state: fakeState{},
			dhcp: noDHCP{}, settings: r.mirror,
			wire: r.wire, router: fakeRouter{journal: &r.journal}, table: r.table, checker: idleChecker{},
		})
		go s.loop(t.Context(), r.interfaces)
		r.interfaces <- []layer2.Interface{card(lanLink(11))}
		synctest.Wait()
		r.journal.mu.Lock()
		defer r.journal.mu.Unlock()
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
	r.pass(0)
	r.mirror.changed <- struct{}{}
	r.pass(10 * time.Second)
}

func (r *rig) pass(d time.Duration) {
	r.journal.mu.Unlock()
	defer r.journal.mu.Lock()
	time.Sleep(d)
	synctest.Wait()
}

// first returns the place of the first entry in the journal that begins with a text, or -1.
func (r *rig) first(text string) int {
	return slices.IndexFunc(r.journal.entries, func(entry string) bool { return strings.HasPrefix(entry, text) })
}

// did fails unless the speaker has done all these things, and began them in this order.
func (r *rig) did(texts ...string) {
	r.Helper()
	last := -1
	for _, text := range texts {
		at := r.first(text)
		if at <= last {
			r.Fatalf("%q is missing or out of order in:\n%s", text, strings.Join(r.journal.entries, "\n"))
		}
		last = at
	}
}

func (r *rig) didNot(text string) {
	r.Helper()
	if at := r.first(text); at >= 0 {
		r.Fatalf("the speaker did this: %s", r.journal.entries[at])
	}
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
		r.did("answer 10.77.0.200", "announce 10.77.0.200", "report web [10.77.0.200] [eth0]")
		r.did(`event web announcing from node "birch" with protocol "layer2": 10.77.0.200 on eth0`)
		if got := r.reports.status.Links[0].Announced; !slices.Equal(got, []string{"10.77.0.200"}) {
			r.Errorf("the Speaker lists %v", got)
		}
		r.journal.entries, r.mirror.services[web] = nil, nil
		r.sync()
		r.did("forget 10.77.0.200", "report web [] []")
		r.didNot("announce")
	})
}

func TestNothingIsClaimedUntilOtherSpeakersCanKnowTheLinks(t *testing.T) {
	withRig(t, func(r *rig) {
		r.service("web", "10.77.0.200")
		r.mirror.nodes["birch"].Speaker = nil
		r.sync()
		r.didNot("answer")
		if len(r.reports.status.Links) != 1 {
			r.Fatalf("the links are not published: %+v", r.reports.status)
		}
		r.mirror.nodes["birch"] = runningNode("birch", 11)
		r.sync()
		r.did("answer 10.77.0.200")
	})
}

func TestBGPStartsOnlyWhenItHasEveryRoute(t *testing.T) {
	withRig(t, func(r *rig) {
		for i := range 50 {
			r.service(fmt.Sprint("web", i), fmt.Sprint("10.77.0.", 200+i))
		}
		r.sync()
		for i := range 50 {
			r.did(fmt.Sprint("route 10.77.0.", 200+i), "start BGP")
		}
	})
}

func TestEveryHolderOfASharedAddressGetsOneEvent(t *testing.T) {
	withRig(t, func(r *rig) {
		r.service("web", "10.77.0.200")
		r.service("dns", "10.77.0.200")
		r.sync()
		r.did("event web")
		r.did("event dns")
		r.journal.entries = nil
		r.sync()
		r.didNot("event")
	})
}

func TestRestartedSpeakerResumesWithoutAnEventOrAGapInItsReport(t *testing.T) {
	withRig(t, func(r *rig) {
		web := r.service("web", "10.77.0.200")
		r.mirror.statuses = []view.L2Status{{Name: "own", UID: "1", Service: web, Node: "birch"}}
		r.sync()
		r.did("report web [10.77.0.200]")
		r.didNot("report web []")
		r.didNot("event")
	})
}

func TestReportOfANodeThatIsGoneIsDeleted(t *testing.T) {
	withRig(t, func(r *rig) {
		web := r.service("web", "10.77.0.200")
		r.mirror.statuses = []view.L2Status{{Name: "stale", UID: "1", Service: web, Node: "oak"}}
		r.sync()
		r.did("answer 10.77.0.200", "delete stale")
	})
}

func TestLinkThatCannotBeOpenedIsWarnedOfAndTriedAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		r.service("web", "10.77.0.200")
		r.wire.failure = errors.New("interface eth0: operation not permitted")
		r.sync()
		r.warns("LinkUnavailable")
		r.wire.failure = nil
		r.pass(10 * time.Second)
		r.warns()
		r.did("answer 10.77.0.200")
	})
}

func TestStrictReversePathFilterIsWarnedOfOnlyOnALinkInUse(t *testing.T) {
	withRig(t, func(r *rig) {
		lan, uplink := card(lanLink(11)), card(view.Link{Name: "eth1", MAC: view.MAC{2, 5: 99}})
		lan.RPFilter, uplink.BestDefault = 1, true
		r.interfaces <- []layer2.Interface{lan, uplink}
		r.sync()
		r.warns()
		r.service("web", "10.77.0.200")
		r.sync()
		r.warns("ReversePathFilter")
	})
}
