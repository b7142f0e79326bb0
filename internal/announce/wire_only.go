package announce

import (
	"net/netip"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// These stand for the devices that OpenWire leaves out.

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
func (noTable) Expect(netip.Addr, []view.Port, bool)       {}
func (noTable) Avoid(netip.Addr, []view.PodPort)           {}
func (noTable) Forget(netip.Addr)                          {}
func (noTable) MovedFrom(netip.Addr, string)               {}
func (noTable) Seized(netip.Addr)                          {}
func (noTable) Lost(netip.Addr)                            {}
func (noTable) SetPartitioned([]string)                    {}
func (noTable) Await()                                     {}
func (noTable) HandOver() handover.Status                  { return handover.Status{} }
func (noTable) Remove() error                              { return nil }
func (noTable) Prune()                                     {}
