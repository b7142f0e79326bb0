package verdict

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Source is the cluster, as views held in memory.
type Source interface {
	Loaded() config.Result
	Nodes() map[string]*view.Node
	// Record returns nil for a Service that has gone, or is of no concern.
	Record(view.Key) *view.ServiceRecord
	// ClusterIPs answers for a Service of any type.
	ClusterIPs(view.Key) []netip.Addr
	NamespaceLabels(name string) (labels map[string]string, known bool)
	Endpoints(view.Key, view.Family) view.Endpoints
	L2Statuses(view.Key) []view.L2Status
	BGPStatuses(view.Key) []view.BGPStatus
}

// Options are those of the controller's flags that verdicts depend on.
type Options struct {
	// RenumberStranded moves a Service whose pool no longer allows its address, as MetalLB does.
	RenumberStranded bool
}

// Changes says what has changed in the Source. The first Update must have Cluster, and every Service.
type Changes struct {
	// Cluster is true if the configuration or a node has changed.
	Cluster bool
	// Services have changed, or their endpoints or the speakers' reports on them have.
	Services []view.Key
	// Namespaces have new labels. They are sorted.
	Namespaces []string
}

// Evaluator gives Services their addresses and their verdicts. One goroutine uses it.
type Evaluator struct {
	source    Source
	options   Options
	allocator *ipam.Allocator
	cluster   *placement.Cluster
	services  map[view.Key]*service
	// shared has the placement of each address with several holders, as their last verdicts had it.
	shared map[netip.Addr]placed
	// avoidedUntil has the addresses that the allocator passes over because of an earlier conflict.
	avoidedUntil map[netip.Addr]time.Time
	// dead are the nodes whose pods cannot answer. When they died is not known here.
	dead map[string]time.Time
	// carried has the addresses that nodes have, or have lately had.
	carried carried
}

type service struct {
	record *view.ServiceRecord
	// known is false until the Source has the Service's Namespace, whose labels may decide on its pool.
	known bool
	// tried are the addresses that the Service has had to give up, by the host that answered for them.
	tried map[view.MAC][]netip.Addr
}

// NewEvaluator makes an Evaluator that knows of no Service yet.
func NewEvaluator(source Source, options Options) *Evaluator {
	return &Evaluator{
		source: source, options: options, allocator: ipam.New(),
		services: map[view.Key]*service{}, shared: map[netip.Addr]placed{}, avoidedUntil: map[netip.Addr]time.Time{},
	}
}

// Cluster is the configuration and the nodes as of the last Update. It is nil before the first.
func (e *Evaluator) Cluster() *placement.Cluster { return e.cluster }

// Allocator says who holds what as of the last Update. The caller must only read from it.
func (e *Evaluator) Allocator() *ipam.Allocator { return e.allocator }

// Update takes in the changes. It returns the verdict on each Service that they may bear on, in the order in which
// their addresses were decided, and the Services that have gone.
func (e *Evaluator) Update(changes Changes, now time.Time) (verdicts []Verdict, gone []view.Key) {
	e.allocator.Advance(now)
	if changes.Cluster || e.carried.expired(now) {
		e.configure(now)
	}
	// Whoever shares an address with a changed Service, before or after the change, may be announced differently now.
	touched := map[netip.Addr]bool{}
	touch := func(key view.Key) {
		for _, addr := range e.allocator.Assignment(key).Addresses {
			touched[addr] = true
		}
	}
	for _, key := range slices.Concat(changes.Services, e.servicesIn(changes.Namespaces)) {
		touch(key)
		e.allocator.SetClusterIPs(key, e.source.ClusterIPs(key))
		if record := e.source.Record(key); record != nil {
			e.observe(record)
			continue
		}
		e.allocator.Forget(key)
		delete(e.services, key)
		gone = append(gone, key)
	}
	e.expireConflicts(now)
	keys := e.allocator.Decide()
	e.avoidConflicts(now)
	keys = append(keys, e.allocator.Decide()...)
	for _, key := range keys {
		e.checkNext(key)
	}
	keys = append(keys, e.allocator.Decide()...)
	for _, key := range keys {
		touch(key)
	}
	placements := map[netip.Addr]placed{}
	for _, addr := range slices.SortedFunc(maps.Keys(touched), netip.Addr.Compare) {
		keys = append(keys, e.affectedHolders(addr, placements)...)
	}
	for _, key := range keys {
		e.confirm(key, placements)
	}
	return e.evaluateAll(keys, placements), gone
}

// confirm tells the allocator which of a Service's provisional addresses have been announced.
func (e *Evaluator) confirm(key view.Key, placements map[netip.Addr]placed) {
	assignment := e.allocator.Assignment(key)
	for _, addr := range assignment.Provisional {
		if e.evaluateAddress(key, addr, e.place(addr, placements), assignment).confirmed {
			e.allocator.Announced(key, addr)
		}
	}
	if len(assignment.Addresses) > 0 && len(e.allocator.Assignment(key).Provisional)+len(assignment.Next) == 0 {
		e.services[key].tried = nil
	}
}

// affectedHolders returns the holders of an address, unless they share it and it is placed as it was. A change to one
// of a thousand would otherwise cost a thousand verdicts.
func (e *Evaluator) affectedHolders(addr netip.Addr, placements map[netip.Addr]placed) []view.Key {
	holders := e.allocator.Holders(addr)
	if len(holders) < 2 {
		delete(e.shared, addr)
		return holders
	}
	where := e.place(addr, placements)
	if before, known := e.shared[addr]; known && before.l2.Equal(where.l2) &&
		reflect.DeepEqual(before.bgp, where.bgp) {
		return nil
	}
	e.shared[addr] = where
	return holders
}

func (e *Evaluator) configure(now time.Time) {
	loaded := e.source.Loaded()
	e.cluster = placement.NewCluster(loaded.Config, e.source.Nodes())
	if e.carried.addresses == nil {
		e.carried = rememberCarried(loaded.Memory.Carried())
	}
	e.allocator.Configure(ipam.Setting{
		Config: loaded.Config, Missing: loaded.MissingPools, Reserved: e.carried.update(e.cluster.Reserved(), now),
		RenumberStranded: e.options.RenumberStranded,
	})
	e.dead = deadNodes(e.cluster)
}

func (e *Evaluator) servicesIn(namespaces []string) []view.Key {
	if len(namespaces) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(e.services)), func(key view.Key) bool {
		_, changed := slices.BinarySearch(namespaces, key.Namespace)
		return !changed
	})
}

// observe passes a Service, as it is now stored, on to the allocator.
func (e *Evaluator) observe(record *view.ServiceRecord) {
	key := record.Key
	s := e.services[key]
	if s == nil || !sameService(s.record, record) {
		s = &service{}
		e.services[key] = s
	}
	s.record = record
	observed := ipam.Service{
		Spec: record.Spec, Version: record.Version, Pool: record.Status.Pool, Renumber: record.Status.ToRenumber(),
	}
	observed.NamespaceLabels, s.known = e.source.NamespaceLabels(key.Namespace)
	if record.Service != nil && s.known {
		observed.Service = *record.Service
	} else {
		observed.Service = view.Service{Key: key, Labels: record.Labels, Addresses: record.Status.Addresses}
		observed.Unmanaged = true
	}
	e.allocator.Observe(observed)
	// An address that was announced while no controller ran is in service too, and must not be renumbered.
	for _, status := range e.source.L2Statuses(key) {
		for _, addr := range status.Addresses {
			e.allocator.Announced(key, addr)
		}
	}
}

// sameService reports whether two records are of one object that Fairlead serves in both.
func sameService(a, b *view.ServiceRecord) bool {
	return a.Service != nil && b.Service != nil && a.Service.UID == b.Service.UID
}

// evaluateAll gives each Service one verdict, however often its key comes. It changes nothing.
func (e *Evaluator) evaluateAll(keys []view.Key, placements map[netip.Addr]placed) []Verdict {
	var verdicts []Verdict
	done := map[view.Key]bool{}
	for _, key := range keys {
		switch s := e.services[key]; {
		case done[key] || !s.known:
		case s.record.Service == nil:
			verdicts = append(verdicts, Verdict{Record: s.record})
		default:
			verdicts = append(verdicts, e.evaluate(s, placements))
		}
		done[key] = true
	}
	return verdicts
}

// Holders returns the Services to which an address is assigned, as placement needs them, oldest first.
func (e *Evaluator) Holders(addr netip.Addr) []placement.Holder {
	var holders []placement.Holder
	for _, key := range e.allocator.Holders(addr) {
		holders = append(holders, e.holder(key, addr))
	}
	return holders
}

func (e *Evaluator) holder(key view.Key, addr netip.Addr) placement.Holder {
	assignment, service := e.allocator.Assignment(key), *e.services[key].record.Service
	service.Addresses, service.Provisional = assignment.Addresses, assignment.Provisional
	service.Joined, service.Next = assignment.Joined, assignment.Next
	return placement.Holder{Service: &service, Endpoints: e.source.Endpoints(key, view.FamilyOf(addr))}
}
