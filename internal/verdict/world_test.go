package verdict

import (
	"net/netip"
	"strconv"
	"strings"
	"time"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var (
	start    = time.Unix(1000, 0)
	first    = netip.MustParseAddr("10.77.0.240")
	second   = netip.MustParseAddr("10.77.0.241")
	firstSix = netip.MustParseAddr("fd77::f0")
)

// world is a Source with two nodes on one LAN, one pool announced on layer 2, and the Service web, for which birch
// answers. Each test changes it.
type world struct {
	options      Options
	pool         *config.Pool
	peers        []config.Peer
	birch, cedar *view.Node
	web          *view.ServiceRecord
	endpoints    view.Endpoints
	l2           []view.L2Status
	bgp          []view.BGPStatus
	clusterIPs   []netip.Addr
	memory       config.Memory
	version      int
}

func newWorld() *world {
	node := func(name, v4, v6 string) *view.Node {
		link := view.Link{Name: "eth0", Addresses: []netip.Prefix{netip.MustParsePrefix(v4), netip.MustParsePrefix(v6)}}
		return &view.Node{
			Name: name, Ready: true, Lease: view.LeaseHeld, Speaker: &view.Speaker{Links: []view.Link{link}},
		}
	}
	key := view.Key{Namespace: "shop", Name: "web"}
	w := &world{
		pool: &config.Pool{
			Name: "lan", AutoAssign: true, L2: []config.L2Advertisement{{Name: "wire"}},
			Ranges: []netipx.IPRange{
				netipx.MustParseIPRange("10.77.0.240-10.77.0.249"), netipx.IPRangeFrom(firstSix, firstSix),
			},
		},
		birch: node("birch", "10.77.0.11/24", "fd77::11/64"),
		cedar: node("cedar", "10.77.0.12/24", "fd77::12/64"),
		web: &view.ServiceRecord{
			Key: key, Service: &view.Service{Key: key, UID: "1"}, Marked: true,
			Spec: view.Spec{Families: []view.Family{view.IPv4}},
		},
		endpoints: view.Endpoints{Best: view.Ready},
		l2:        []view.L2Status{{Node: "birch", Addresses: []netip.Addr{first}, Interfaces: []string{"eth0"}}},
	}
	w.store(view.ServiceStatus{Addresses: []netip.Addr{first}, Pool: "lan"})
	return w
}

func (w *world) Loaded() config.Result {
	return config.Result{Config: &config.Config{Pools: []*config.Pool{w.pool}, Peers: w.peers}, Memory: w.memory}
}

func (w *world) Nodes() map[string]*view.Node {
	return map[string]*view.Node{"birch": w.birch, "cedar": w.cedar}
}

func (w *world) Record(view.Key) *view.ServiceRecord              { return w.web }
func (w *world) ClusterIPs(view.Key) []netip.Addr                 { return w.clusterIPs }
func (w *world) NamespaceLabels(string) (map[string]string, bool) { return nil, true }
func (w *world) Endpoints(view.Key, view.Family) view.Endpoints   { return w.endpoints }
func (w *world) L2Statuses(view.Key) []view.L2Status              { return w.l2 }
func (w *world) BGPStatuses(view.Key) []view.BGPStatus            { return w.bgp }

// store makes a new version of web, with a status.
func (w *world) store(status view.ServiceStatus) {
	record, service := *w.web, *w.web.Service
	w.version++
	service.Addresses = status.Addresses
	service.Provisional = view.ParseAddresses(strings.Split(status.Provisional, ","))
	record.Version, record.Service, record.Status = strconv.Itoa(w.version), &service, status
	w.web = &record
}

// request makes a new version of web that asks for an address.
func (w *world) request(addr netip.Addr) {
	w.store(w.web.Status)
	w.web.Spec.LoadBalancerIP = addr.String()
}

// neverAnnounced makes web's address provisional, with no node answering for it.
func (w *world) neverAnnounced() {
	w.store(view.ServiceStatus{Addresses: []netip.Addr{first}, Provisional: first.String(), Pool: "lan"})
	w.l2 = nil
}

// onBirchsAddress gives web the address that birch has on its link.
func (w *world) onBirchsAddress() {
	addr := w.birch.Speaker.Links[0].Addresses[0].Addr()
	w.pool.Ranges = []netipx.IPRange{netipx.IPRangeFrom(addr, addr)}
	w.store(view.ServiceStatus{Addresses: []netip.Addr{addr}, Pool: "lan"})
}

// allocateOnly leaves announcing to something else, with no speaker on any node.
func (w *world) allocateOnly() {
	w.neverAnnounced()
	w.pool.AllocationOnly, w.pool.L2, w.birch.Speaker, w.cedar.Speaker = true, nil, nil, nil
}

// addBGP announces the pool to one peer too, with which birch has a session in the given state.
func (w *world) addBGP(session view.Peer) {
	session.Name = "tor"
	w.pool.BGP = []config.BGPAdvertisement{{Name: "all", AggregationLength: 32, AggregationLengthV6: 128}}
	w.peers = []config.Peer{{Name: "tor", Address: netip.MustParseAddr("10.77.0.1")}}
	w.birch.Speaker.Peers = []view.Peer{session}
	w.bgp = []view.BGPStatus{{Node: "birch", Peers: []string{"tor"}}}
}

// onlyRouted takes the pool off layer 2, and the nodes off its subnet.
func (w *world) onlyRouted() {
	w.pool.L2, w.birch.Speaker.Links, w.cedar.Speaker.Links = nil, nil, nil
}

func (w *world) otherHostAnswers(addr netip.Addr) {
	w.cedar.Speaker.Conflicts = []view.Conflict{{Address: addr, MAC: view.MAC{2, 0, 0, 0, 0, 9}, Link: "eth0"}}
}

// update tells an Evaluator that everything has changed, and returns its verdict on web.
func (w *world) update(e *Evaluator, now time.Time) Verdict {
	verdicts, _ := e.Update(Changes{Cluster: true, Services: []view.Key{w.web.Key}}, now)
	return verdicts[0]
}

func (w *world) evaluator() *Evaluator { return NewEvaluator(w, w.options) }
