package announce

import (
	"context"
	"log/slog"
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/bgp"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/health/probe"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/netfilter"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Devices are all that an Announcer does I/O through. Package announcetest has fakes.
type Devices struct {
	// Interfaces delivers the host's interfaces, at first and whenever they change.
	Interfaces <-chan []host.Interface
	Wire       Wire
	Advertiser Advertiser
	Prober     Prober
	Table      Table
	Alarm      Alarm
	// Tasks are the devices' goroutines.
	Tasks []func(context.Context) error
}

// OpenWire opens only the devices that layer 2 needs, for a Role that sets no peers, and that carries and tests its
// addresses' traffic itself.
func OpenWire(node string, log *slog.Logger) Devices {
	return openWire(log, bgp.New(node, log, func() bool { return false }))
}

func openWire(log *slog.Logger, advertiser Advertiser) Devices {
	if err := host.ShortenTimeSlices(); err != nil {
		log.Debug("could not shorten the time slices", "error", err)
	}
	interfaces := make(chan []host.Interface)
	return Devices{
		Interfaces: interfaces, Wire: layer2.NewWire(log), Alarm: host.NewAlarm(),
		Advertiser: advertiser, Prober: noProber{}, Table: noTable{},
		Tasks: []func(context.Context) error{
			func(ctx context.Context) error { return host.Watch(ctx, log, interfaces) },
		},
	}
}

// OpenDevices opens all of this machine's devices, for the named node and class of load balancer. upgraded is
// bgp.New's.
func OpenDevices(node, class string, log *slog.Logger, upgraded func() bool) Devices {
	advertiser := bgp.New(node, log, upgraded)
	d, table := openWire(log, advertiser), netfilter.Open(log, class)
	prober := probe.New(log, table.Untranslated)
	d.Table, d.Prober = table, prober
	d.Tasks = append(d.Tasks, advertiser.Run, prober.WatchHost,
		func(ctx context.Context) error { prober.Run(ctx); return nil },
		func(ctx context.Context) error { table.Run(ctx); return nil })
	return d
}

// Close ends the answers to ARP and NDP.
func (d Devices) Close() { d.Wire.Close() }

// Wire is a layer2.Wire.
type Wire interface {
	Arrived() <-chan struct{}
	Frames() []layer2.Heard
	Echoes() []layer2.Heard
	SetLinks([]host.Interface) (open []view.Link, failed []error)
	SetMACs(view.MACs)
	Set(addr netip.Addr, link string, mac view.MAC, further map[string]view.MAC)
	Send(link string, f frame.Frame)
	Measure(*metrics.Page)
	Close()
}

// Alarm is a host.Alarm.
type Alarm interface {
	Set(time.Time)
	Run(ctx context.Context, ring func()) error
}

// Prober is a probe.Prober.
type Prober interface {
	Start(health.Test)
	Results() <-chan health.Result
	Hosts() <-chan health.Host
}

// Advertiser is a bgp.Advertiser.
type Advertiser interface {
	Changed() <-chan struct{}
	Start()
	SetPeers(peers []config.Peer, cordoned bool, turn int)
	SetRoutes(netip.Addr, []placement.Route)
	Peers() []v1alpha1.Peer
	Measure() func(*metrics.Page)
}

// Table is a netfilter.Table.
type Table interface {
	SetSelf([]netip.Addr)
	SetAnnounced(netip.Addr, []view.Port)
	RemoveAnnounced(netip.Addr)
	SetNodes(self string, own []view.Link, nodes []*view.Node)
	Keep(addr netip.Addr, ports []view.Port, announced bool)
	Forget(netip.Addr)
	Expect(addr netip.Addr, ports []view.Port, withIPVS bool)
	Avoid(addr netip.Addr, pods []view.PodPort)
	MovedFrom(addr netip.Addr, node string)
	Seized(netip.Addr)
	Lost(netip.Addr)
	SetPartitioned(nodes []string)
	Await()
	HandOver() handover.Status
	Remove() error
	Prune()
}
