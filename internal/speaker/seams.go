package speaker

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/history"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// seams are all that the speaker does I/O through, besides the Announcer's devices. Tests replace them.
type seams struct {
	mirror   clusterReader
	settings settingsReader
	reports  reportWriter
	events   eventWriter
	state    stateWriter
	history  history.Store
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
