package announce

import (
	"context"
	"log/slog"
	"net/netip"

	"github.com/fairlead-lb/fairlead/internal/bgp"
	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// OpenWire opens only the devices that layer 2 needs, for a Role that sets no peers, and that carries and tests its
// addresses' traffic itself.
func OpenWire(node string, log *slog.Logger) Devices {
	if err := host.ShortenTimeSlices(); err != nil {
		log.Debug("could not shorten the time slices", "error", err)
	}
	interfaces, alarm := make(chan []host.Interface), host.NewAlarm()
	return Devices{
		Interfaces: interfaces, Wire: layer2.NewWire(log), Advertiser: bgp.New(node, log, func() bool { return false }),
		Prober: noProber{}, Table: noTable{}, Alarm: alarm,
		Tasks: []func(context.Context) error{
			func(ctx context.Context) error { return host.Watch(ctx, log, interfaces) },
			alarm.Run,
		},
	}
}

type noProber struct{}

func (noProber) Start(health.Test)             {}
func (noProber) Results() <-chan health.Result { return nil }
func (noProber) Hosts() <-chan health.Host     { return nil }

type noTable struct{}

func (noTable) SetSelf([]netip.Addr)                       {}
func (noTable) SetAnnounced(netip.Addr, []view.Port)       {}
func (noTable) RemoveAnnounced(netip.Addr)                 {}
func (noTable) SetNodes(string, []view.Link, []*view.Node) {}
func (noTable) Keep(netip.Addr, []view.Port, bool)         {}
func (noTable) Avoid(netip.Addr, []netip.Addr)             {}
func (noTable) Forget(netip.Addr)                          {}
func (noTable) MovedFrom(netip.Addr, string)               {}
func (noTable) LostInFailure(netip.Addr)                   {}
func (noTable) SetPartitioned([]string)                    {}
func (noTable) Await()                                     {}
func (noTable) HandOver() handover.Status                  { return handover.Status{} }
func (noTable) Remove() error                              { return nil }
func (noTable) Prune()                                     {}
