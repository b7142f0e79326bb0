package speaker

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Each fake embeds its interface, so that it needs only the methods that the tests reach. A test touches a fake only
// while it holds the journal's lock.

// journal is what the speaker has done, in order.
type journal struct {
	// mu guards all the fakes against a loop that a timer wakes. The test holds it, except while it lets time pass.
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, fmt.Sprintf(format, args...))
}

type fakeMirror struct {
	changed  chan struct{}
	config   *config.Config
	nodes    map[string]*view.Node
	services map[view.Key]*view.Service
	statuses []view.L2Status
}

func (m *fakeMirror) Changed() <-chan struct{}           { return m.changed }
func (m *fakeMirror) Reachable() bool                    { return true }
func (m *fakeMirror) Config() *config.Config             { return m.config }
func (m *fakeMirror) Loaded() config.Result              { return config.Result{Config: m.config} }
func (m *fakeMirror) Update(changed bool) bool           { return changed }
func (m *fakeMirror) Nodes() map[string]*view.Node       { return m.nodes }
func (m *fakeMirror) Service(key view.Key) *view.Service { return m.services[key] }
func (m *fakeMirror) Endpoints(view.Key, view.Family) view.Endpoints {
	return view.Endpoints{Best: view.Ready}
}
func (m *fakeMirror) L2Statuses(view.Key) []view.L2Status   { return m.statuses }
func (m *fakeMirror) BGPStatuses(view.Key) []view.BGPStatus { return nil }

func (m *fakeMirror) Drain() mirror.Changes {
	return mirror.Changes{Nodes: true, Services: slices.SortedFunc(maps.Keys(m.services), view.Key.Compare)}
}

type fakeReports struct {
	reportWriter
	journal *journal
	status  v1alpha1.SpeakerStatus
}

func (r *fakeReports) SetSpeaker(status v1alpha1.SpeakerStatus) {
	r.journal.mu.Lock()
	defer r.journal.mu.Unlock()
	r.status = status
}

func (r *fakeReports) SetL2Status(service view.Key, addrs []netip.Addr, links []string) {
	r.journal.add("report %s %v %v", service.Name, addrs, links)
}

func (r *fakeReports) DeleteL2Status(status view.L2Status) { r.journal.add("delete %s", status.Name) }
func (r *fakeReports) SetBGPStatus(view.Key, []string)     {}

type fakeEvents struct {
	eventWriter
	journal *journal
}

func (e fakeEvents) Normal(about corev1.ObjectReference, why reason.Why) {
	e.journal.add("event %s %s", about.Name, why.Detail)
}

type fakeState struct{ stateWriter }

func (fakeState) Update(mirror.Changes, config.Result) {}

type fakeWire struct {
	wire
	journal *journal
	frames  chan layer2.Heard
	// failure keeps every link from opening.
	failure error
}

func (w *fakeWire) Frames() <-chan layer2.Heard { return w.frames }
func (w *fakeWire) Echoes() []layer2.Heard      { return nil }
func (w *fakeWire) SetNodes([]*view.Node)       {}

func (w *fakeWire) SetLinks(usable []layer2.Interface) (open []view.Link, failed []error) {
	w.journal.mu.Lock()
	defer w.journal.mu.Unlock()
	if w.failure != nil {
		return nil, []error{w.failure}
	}
	for _, i := range usable {
		open = append(open, i.Link)
	}
	return open, nil
}

func (w *fakeWire) Set(addr netip.Addr, link string, mac view.MAC, _ map[string]view.MAC) {
	switch {
	case link == "":
		w.journal.add("forget %s", addr)
	case mac != view.MAC{}:
		w.journal.add("answer %s", addr)
	}
}

func (w *fakeWire) Send(_ string, f frame.Frame) {
	if f.Kind == frame.Announcement {
		w.journal.add("announce %s", f.Address)
	}
}

type fakeRouter struct {
	router
	journal *journal
}

func (fakeRouter) Changed() <-chan struct{}     { return nil }
func (r fakeRouter) Start()                     { r.journal.add("start BGP") }
func (fakeRouter) SetPeers([]config.Peer, bool) {}
func (fakeRouter) Peers() []v1alpha1.Peer       { return nil }

func (r fakeRouter) SetRoutes(addr netip.Addr, _ []placement.Route) {
	r.journal.add("route %s", addr)
}

type fakeTable struct {
	journal *journal
	off     *reason.Why
	// announced holds the ports of each address that answers like a host.
	announced map[netip.Addr][]view.Port
}

func (t *fakeTable) Unavailable() *reason.Why {
	t.journal.mu.Lock()
	defer t.journal.mu.Unlock()
	return t.off
}

func (t *fakeTable) Inherited() []handover.Route                     { return nil }
func (t *fakeTable) SetSelf([]netip.Addr)                            {}
func (t *fakeTable) SetAnnounced(addr netip.Addr, ports []view.Port) { t.announced[addr] = ports }
func (t *fakeTable) RemoveAnnounced(addr netip.Addr)                 { delete(t.announced, addr) }
func (t *fakeTable) Prune()                                          {}

func (t *fakeTable) HandOver(routes []handover.Route, _ handover.Neighbours) {
	for _, route := range routes {
		t.journal.add("pass %s to %s", route.Address, route.First)
	}
}

// idleChecker finds nothing out.
type idleChecker struct{}

func (idleChecker) Start(liveness.Test)             {}
func (idleChecker) Results() <-chan liveness.Result { return nil }
func (idleChecker) KubeProxy() <-chan bool          { return nil }
