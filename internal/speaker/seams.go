package speaker

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// seams are all that the loop does I/O through. Tests replace them.
type seams struct {
	mirror   clusterReader
	settings settingsReader
	reports  reportWriter
	events   eventWriter
	state    stateWriter
	wire     wire
	router   router
	checker  checker
	table    table
	dhcp     dhcpSockets
}

// clusterReader is a mirror.Mirror.
type clusterReader interface {
	Changed() <-chan struct{}
	Drain() mirror.Changes
	Reachable() bool
	Nodes() map[string]*view.Node
	Service(view.Key) *view.Service
	Endpoints(view.Key, view.Family) view.Endpoints
	L2Statuses(view.Key) []view.L2Status
	BGPStatuses(view.Key) []view.BGPStatus
}

// settingsReader is a settings.Settings.
type settingsReader interface {
	Update(objectsChanged bool) bool
	Config() *config.Config
	Loaded() config.Result
}

// reportWriter is a publish.Reports.
type reportWriter interface {
	SetSpeaker(v1alpha1.SpeakerStatus)
	SetL2Status(service view.Key, addrs []netip.Addr, interfaces []string)
	DeleteL2Status(view.L2Status)
	SetBGPStatus(service view.Key, peers []string)
	Depth() int
}

// eventWriter is a publish.Events.
type eventWriter interface {
	Normal(corev1.ObjectReference, reason.Why)
	Depth() int
}

// stateWriter is a publish.State.
type stateWriter interface {
	Update(mirror.Changes, config.Result)
	Measure(*metrics.Page)
}

// wire is a layer2.Wire.
type wire interface {
	Frames() <-chan layer2.Heard
	Echoes() []layer2.Heard
	SetLinks([]layer2.Interface) (open []view.Link, failed []error)
	SetNodes([]*view.Node)
	Set(addr netip.Addr, link string, mac view.MAC, further map[string]view.MAC)
	Send(link string, f frame.Frame)
	Measure(*metrics.Page)
}

// checker is a forwarding.Checker.
type checker interface {
	Start(liveness.Test)
	Results() <-chan liveness.Result
	KubeProxy() <-chan bool
}

// router is a bgp.Router.
type router interface {
	Changed() <-chan struct{}
	Start()
	SetPeers(peers []config.Peer, cordoned bool)
	SetRoutes(netip.Addr, []placement.Route)
	Peers() []v1alpha1.Peer
	Measure() func(*metrics.Page)
}

// table is a netfilter.Table.
type table interface {
	Unavailable() *reason.Why
	Inherited() []handover.Route
	SetSelf([]netip.Addr)
	SetAnnounced(netip.Addr, []view.Port)
	RemoveAnnounced(netip.Addr)
	HandOver([]handover.Route, handover.Neighbours)
	Prune()
}
