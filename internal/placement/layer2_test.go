package placement_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// lanWorld is two nodes on one LAN, one plain advertisement and one Service, for each case to change.
type lanWorld struct {
	addr         netip.Addr
	pool         *config.Pool
	birch, cedar *view.Node
	holders      []placement.Holder
}

func lanLink(name, prefix string) view.Link {
	return view.Link{Name: name, Addresses: []netip.Prefix{netip.MustParsePrefix(prefix)}}
}

func newLANWorld() *lanWorld {
	node := func(name, prefix string) *view.Node {
		link := lanLink("eth0", prefix)
		link.Default, link.Gateways = true, []netip.Addr{netip.MustParseAddr("10.77.0.1")}
		return &view.Node{
			Name: name, Labels: map[string]string{"name": name}, Ready: true, Lease: view.LeaseHeld,
			Speaker: &view.Speaker{Links: []view.Link{link}},
		}
	}
	return &lanWorld{
		addr: netip.MustParseAddr("10.77.0.240"),
		pool: &config.Pool{
			Name: "lan", Ranges: []netipx.IPRange{netipx.MustParseIPRange("10.77.0.0-10.78.0.255")},
			L2: []config.L2Advertisement{{Name: "wire"}},
		},
		birch:   node("birch", "10.77.0.11/24"),
		cedar:   node("cedar", "10.77.0.12/24"),
		holders: []placement.Holder{holderNamed("web")},
	}
}

// fresh makes the Service's address one that has never been announced.
func (w *lanWorld) fresh(addr string) {
	w.addr = netip.MustParseAddr(addr)
	w.holders[0].Service.Provisional = []netip.Addr{w.addr}
}

func (w *lanWorld) local(holder int, birch, cedar view.Health) {
	w.holders[holder].Service.Local = true
	w.holders[holder].Endpoints = view.Endpoints{
		Best: max(birch, cedar), ByNode: map[string]view.Health{"birch": birch, "cedar": cedar},
	}
}

func (w *lanWorld) verdict() string {
	cluster := placement.NewCluster(&config.Config{Pools: []*config.Pool{w.pool}}, map[string]*view.Node{
		"birch": w.birch, "cedar": w.cedar,
	})
	v := cluster.Layer2(w.addr, w.holders)
	if v.Refusal != nil {
		return fmt.Sprintf("%s: %s", v.Refusal.Reason, v.Refusal.Detail)
	}
	text := fmt.Sprint(v.Candidates)
	if len(v.Lapsed) > 0 {
		text += fmt.Sprint(" lapsed ", v.Lapsed)
	}
	if v.CheckConflict {
		text += " checked"
	}
	if v.Carrier != "" {
		text += " carried"
	}
	for _, warning := range v.Warnings {
		text += " " + string(warning.Reason)
	}
	return text
}

func TestLayer2Candidates(t *testing.T) {
	const (
		both       = "[{birch eth0 0} {cedar eth0 0}]"
		cedarFirst = "[{cedar eth0 0} {birch eth0 1}]"
		cedarAlone = "[{cedar eth0 0}]"
	)
	preferBirch := []config.Preference{{Weight: 50, Selector: nameIs("birch")[0]}}
	tests := map[string]struct {
		change func(w *lanWorld)
		want   string
	}{
		"plain":      {func(*lanWorld) {}, both},
		"not ready":  {func(w *lanWorld) { w.birch.Ready = false }, cedarFirst},
		"stopping":   {func(w *lanWorld) { w.birch.Lease = view.LeaseStopping }, both},
		"lapsed":     {func(w *lanWorld) { w.birch.Lease = view.LeaseGone }, cedarAlone + " lapsed [{birch eth0 0}]"},
		"no network": {func(w *lanWorld) { w.birch.NetworkUnavailable = true }, cedarAlone},
		"excluded":   {func(w *lanWorld) { w.birch.Labels[placement.ExcludeLabel] = "" }, cedarAlone},
		"only one excluded": {
			func(w *lanWorld) { w.birch.Speaker, w.cedar.Labels[placement.ExcludeLabel] = nil, "" }, cedarAlone,
		},
		"selected":  {func(w *lanWorld) { w.pool.L2[0].NodeSelectors = nameIs("cedar") }, cedarAlone},
		"preferred": {func(w *lanWorld) { w.pool.L2[0].Preferred = preferBirch }, "[{birch eth0 0} {cedar eth0 1}]"},
		"subnet beats preference": {func(w *lanWorld) {
			w.pool.L2[0].Preferred, w.birch.Speaker.Links[0] = preferBirch, lanLink("eth0", "10.79.0.11/24")
		}, cedarFirst},
		"local":                     {func(w *lanWorld) { w.local(0, view.NoEndpoint, view.Ready) }, cedarAlone},
		"ready beats terminating":   {func(w *lanWorld) { w.local(0, view.Terminating, view.Ready) }, cedarFirst},
		"terminating beats nothing": {func(w *lanWorld) { w.local(0, view.NoEndpoint, view.Terminating) }, cedarAlone},
		"sharers prefer a node in common": {func(w *lanWorld) {
			w.holders = append(w.holders, holderNamed("yard"))
			w.local(0, view.Ready, view.Ready)
			w.local(1, view.NoEndpoint, view.Ready)
		}, cedarFirst},
		"a sharer with no pod silences no one": {func(w *lanWorld) {
			w.holders = append(w.holders, holderNamed("mail"))
			w.local(1, view.NoEndpoint, view.NoEndpoint)
		}, both},
		"the link on the subnet, even without carrier": {func(w *lanWorld) {
			second := lanLink("eth1", "10.78.0.11/24")
			second.NoCarrier = true
			w.addr, w.birch.Speaker.Links = netip.MustParseAddr("10.78.0.240"), append(w.birch.Speaker.Links, second)
		}, "[{birch eth1 0} {cedar eth0 1}]"},
		"of two links on the subnet, the one with carrier": {func(w *lanWorld) {
			w.birch.Speaker.Links[0].NoCarrier = true
			w.birch.Speaker.Links = append(w.birch.Speaker.Links, lanLink("eth1", "10.77.0.21/24"))
		}, "[{birch eth1 0} {cedar eth0 0}]"},
		"a named link": {func(w *lanWorld) {
			w.pool.L2[0].Interfaces = []string{"vlan40"}
			w.birch.Speaker.Links = append(w.birch.Speaker.Links, view.Link{Name: "vlan40"})
		}, "[{birch vlan40 0}] OffSubnet"},
		"off every subnet":   {func(w *lanWorld) { w.addr = netip.MustParseAddr("10.78.0.240") }, both + " OffSubnet"},
		"new":                {func(w *lanWorld) { w.fresh("10.77.0.240") }, both + " checked"},
		"new, but unchecked": {func(w *lanWorld) { w.fresh("10.77.0.240"); w.pool.SkipConflictCheck = true }, both},
		"a new sharer does not make it new": {func(w *lanWorld) {
			w.fresh("10.77.0.240")
			w.holders = append(w.holders, holderNamed("mail"))
		}, both},
		"broadcast address in service": {func(w *lanWorld) { w.addr = netip.MustParseAddr("10.77.0.255") }, both},
		"a node's address, listed alone": {func(w *lanWorld) {
			w.fresh("10.77.0.12")
			w.pool.Ranges = []netipx.IPRange{netipx.IPRangeFrom(w.addr, w.addr)}
		}, cedarAlone + " carried"},
	}
	for name, test := range tests {
		w := newLANWorld()
		if test.change(w); w.verdict() != test.want {
			t.Errorf("%s: got %s, want %s", name, w.verdict(), test.want)
		}
	}
}

func TestLayer2Refusals(t *testing.T) {
	tests := map[string]func(w *lanWorld){
		"NotInPool: 10.99.0.1 is in no pool": func(w *lanWorld) {
			w.addr = netip.MustParseAddr("10.99.0.1")
		},
		`NoAdvertisement: nothing announces 10.77.0.240: no advertisement covers pool "lan"`: func(w *lanWorld) {
			w.pool.L2 = nil
		},
		`the serviceSelectors of L2Advertisement "wire" do not match`: func(w *lanWorld) {
			w.pool.L2[0].ServiceSelectors = nameIs("mail")
		},
		`NoEligibleNode: the nodeSelectors of L2Advertisement "wire"`: func(w *lanWorld) {
			w.pool.L2[0].NodeSelectors = nameIs("oak")
		},
		"NoEligibleNode: every node selected": func(w *lanWorld) {
			w.pool.L2[0].NodeSelectors, w.birch.Labels[placement.ExcludeLabel] = nameIs("birch"), ""
		},
		"NoSpeaker:":                    func(w *lanWorld) { w.birch.Speaker, w.cedar.Lease = nil, view.LeaseGone },
		`usable interface named "eth9"`: func(w *lanWorld) { w.pool.L2[0].Interfaces = []string{"eth9"} },
		"NoEndpoints:":                  func(w *lanWorld) { w.holders[0].Endpoints = view.Endpoints{} },
		"has a ready endpoint of shop/web": func(w *lanWorld) {
			w.local(0, view.Ready, view.NoEndpoint)
			w.pool.L2[0].NodeSelectors = nameIs("cedar")
		},
		"NoLocalEndpoint: shop/mail, shop/web share": func(w *lanWorld) {
			w.holders = append(w.holders, holderNamed("mail"))
			w.local(0, view.Ready, view.NoEndpoint)
			w.local(1, view.Ready, view.NoEndpoint)
			w.pool.L2[0].NodeSelectors = nameIs("cedar")
		},
		"ReservedAddress: 10.77.0.0 is the network address":         func(w *lanWorld) { w.fresh("10.77.0.0") },
		"ReservedAddress: 10.77.0.255 is the broadcast address":     func(w *lanWorld) { w.fresh("10.77.0.255") },
		"ReservedAddress: 10.77.0.1 is the gateway of eth0":         func(w *lanWorld) { w.fresh("10.77.0.1") },
		`ReservedAddress: 10.77.0.12 is an address of node "cedar"`: func(w *lanWorld) { w.fresh("10.77.0.12") },
		"ReservedAddress: 10.77.0.240 is the API server's address": func(w *lanWorld) {
			w.cedar.Speaker.ControlPlanes = []netip.Addr{w.addr}
		},
	}
	for want, change := range tests {
		w := newLANWorld()
		if change(w); !strings.Contains(w.verdict(), want) {
			t.Errorf("got %s, want %s", w.verdict(), want)
		}
	}
}
