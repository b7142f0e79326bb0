package announcetest

import (
	"context"
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/announce"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

// A fake that embeds its interface has only the methods that the tests reach.

type wire struct {
	announce.Wire
	host *Host
}

func (w wire) Frames() (heard []layer2.Heard) {
	for range len(w.host.frames) {
		heard = append(heard, <-w.host.frames)
	}
	return heard
}

func (w wire) Arrived() <-chan struct{} { return w.host.arrived }
func (wire) Echoes() []layer2.Heard     { return nil }
func (wire) SetMACs(view.MACs)          {}

func (w wire) SetLinks(usable []host.Interface) (open []view.Link, failed []error) {
	w.host.Lock()
	defer w.host.Unlock()
	if w.host.LinkFailure != nil {
		return nil, []error{w.host.LinkFailure}
	}
	for _, i := range usable {
		open = append(open, i.Link)
	}
	return open, nil
}

func (w wire) Set(addr netip.Addr, link string, mac view.MAC, _ map[string]view.MAC) {
	switch {
	case link == "":
		w.host.Note("forget %s", addr)
	case mac != view.MAC{}:
		w.host.Note("answer %s", addr)
	}
}

func (w wire) Send(_ string, f frame.Frame) {
	if f.Kind == frame.Announcement {
		w.host.Note("announce %s", f.Address)
	}
}

type advertiser struct {
	announce.Advertiser
	host *Host
}

func (advertiser) Changed() <-chan struct{}                         { return nil }
func (r advertiser) Start()                                         { r.host.Note("start BGP") }
func (advertiser) SetPeers([]config.Peer, bool, int)                {}
func (advertiser) Peers() []v1alpha1.Peer                           { return nil }
func (r advertiser) SetRoutes(addr netip.Addr, _ []placement.Route) { r.host.Note("route %s", addr) }

type table struct{ host *Host }

func (t table) HandOver() handover.Status {
	t.host.Lock()
	defer t.host.Unlock()
	return handover.Status{Off: t.host.TableOff}
}

func (table) SetNodes(string, []view.Link, []*view.Node)        {}
func (table) Keep(netip.Addr, []view.Port, bool)                {}
func (table) Expect(netip.Addr, []view.Port, bool)              {}
func (table) Avoid(netip.Addr, []view.PodPort)                  {}
func (table) Forget(netip.Addr)                                 {}
func (table) Seized(netip.Addr)                                 {}
func (table) Lost(netip.Addr)                                   {}
func (table) SetPartitioned([]string)                           {}
func (table) Remove() error                                     { return nil }
func (table) SetSelf([]netip.Addr)                              {}
func (t table) SetAnnounced(addr netip.Addr, ports []view.Port) { t.host.Announced[addr] = ports }
func (t table) RemoveAnnounced(addr netip.Addr)                 { delete(t.host.Announced, addr) }
func (table) Prune()                                            {}

func (t table) MovedFrom(addr netip.Addr, node string) {
	t.host.offers = append(t.host.offers, "offer "+addr.String()+" to "+node)
}

// Await is when the offers take effect.
func (t table) Await() {
	for _, offer := range t.host.offers {
		t.host.Note("%s", offer)
	}
	t.host.offers = nil
}

// alarm runs on Go's clock, which synctest controls.
type alarm struct {
	timer *time.Timer
	rung  wake.Signal
}

func newAlarm() alarm {
	rung := wake.New()
	return alarm{time.AfterFunc(0, rung.Send), rung}
}

func (a alarm) Run(ctx context.Context, ring func()) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-a.rung:
			ring()
		}
	}
}

func (a alarm) Set(at time.Time) {
	if a.timer.Stop(); !at.IsZero() {
		a.timer.Reset(time.Until(at))
	}
}

// prober finds nothing out.
type prober struct{}

func (prober) Start(health.Test)             {}
func (prober) Results() <-chan health.Result { return nil }
func (prober) Hosts() <-chan health.Host     { return nil }
