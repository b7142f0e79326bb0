package speaker

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/announce/announcetest"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Each fake embeds its interface, so that it needs only the methods that the tests reach. A test touches a fake only
// while it holds the host's lock.

type fakeMirror struct {
	changed  chan struct{}
	config   *config.Config
	nodes    map[string]*view.Node
	services map[view.Key]*view.Service
	statuses []view.L2Status
	// noEndpoints takes the endpoints from every Service.
	noEndpoints bool
}

func (m *fakeMirror) Changed() <-chan struct{}           { return m.changed }
func (m *fakeMirror) Reachable() bool                    { return true }
func (m *fakeMirror) Config() *config.Config             { return m.config }
func (m *fakeMirror) Loaded() config.Result              { return config.Result{Config: m.config} }
func (m *fakeMirror) Update(changed bool) bool           { return changed }
func (m *fakeMirror) Nodes() map[string]*view.Node       { return m.nodes }
func (m *fakeMirror) Service(key view.Key) *view.Service { return m.services[key] }
func (m *fakeMirror) Endpoints(view.Key, view.Family) view.Endpoints {
	if m.noEndpoints {
		return view.Endpoints{}
	}
	return view.Endpoints{Best: view.Ready}
}
func (m *fakeMirror) L2Statuses(view.Key) []view.L2Status   { return m.statuses }
func (m *fakeMirror) BGPStatuses(view.Key) []view.BGPStatus { return nil }

func (m *fakeMirror) Drain() mirror.Changes {
	return mirror.Changes{Nodes: true, Services: slices.SortedFunc(maps.Keys(m.services), view.Key.Compare)}
}

type fakeReports struct {
	reportWriter
	host   *announcetest.Host
	status v1alpha1.SpeakerStatus
}

func (r *fakeReports) SetSpeaker(status v1alpha1.SpeakerStatus) {
	r.host.Lock()
	defer r.host.Unlock()
	r.status = status
}

func (r *fakeReports) SetL2Status(service view.Key, addrs []netip.Addr, links []string) {
	r.host.Note("report %s %v %v", service.Name, addrs, links)
}

func (r *fakeReports) DeleteL2Status(status view.L2Status) { r.host.Note("delete %s", status.Name) }
func (r *fakeReports) SetBGPStatus(view.Key, []string)     {}

type fakeEvents struct {
	eventWriter
	host *announcetest.Host
}

func (e fakeEvents) Normal(about corev1.ObjectReference, why reason.Why) {
	e.host.Note("event %s %s", about.Name, why.Detail)
}

type fakeState struct{ stateWriter }

func (fakeState) Update(mirror.Changes, config.Result) {}
