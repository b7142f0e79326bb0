package bgp_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// routedLab is the network of docs/reference/bgp.md, configured from that page's examples.
type routedLab struct {
	*lab.Lab
	router       *lab.Router
	birch, cedar *lab.Node
	// web has the Cluster policy, and local has a pod on each node.
	web, local *lab.Service
}

func newRoutedLab(t *testing.T, kind lab.RouterKind) *routedLab {
	l := lab.New(t, lab.Nodes(2))
	r := &routedLab{Lab: l, router: l.Gateway.AddRouter(kind), birch: l.Nodes[0], cedar: l.Nodes[1]}
	l.Apply(l.BGPExample("Fairlead: one router"))
	l.Apply(lab.BGPObject("BFDProfile", "quick", lab.PatientBFD))
	r.web, r.local = l.Service("web"), l.Service("local", lab.Local(l.Nodes...))
	return r
}

func (r *routedLab) startRouter() {
	r.router.Start(r.router.Documented("two nodes"))
	r.router.WaitReaches(r.web, r.Nodes...)
	r.router.WaitReaches(r.local, r.Nodes...)
}

func TestBGPRoutes(t *testing.T) {
	withEachRouter(t, func(t *testing.T, kind lab.RouterKind) {
		r := newRoutedLab(t, kind)
		r.Story(t, "a Service is ready only once a session carries it", r.readyWithASession)
		r.Story(t, "connections spread over the nodes", r.connectionsSpread)
		r.Story(t, "routes follow endpoints", r.routesFollowEndpoints)
		r.Story(t, "advertisements set attributes", r.attributes)
		r.Story(t, "advertisements select and aggregate", r.selectionAndAggregation)
		r.Story(t, "a Local Service under an aggregate is routed to its pod", r.localUnderAggregate)
		r.Story(t, "an aggregate covers a range", r.aggregateOverRange)
		r.Story(t, "layer 2 and BGP share an address", r.withLayer2)
		r.Story(t, "a link-local peer", r.linkLocal)
		r.Story(t, "unnumbered", r.unnumbered)
	})
}

func (r *routedLab) readyWithASession(t *testing.T) {
	r.birch.WaitPeerError("router", "10.77.0.1:179 refused the connection")
	if c := r.web.WaitCondition("refused the connection"); c.Status != "False" {
		t.Fatalf("with no session, Ready is %+v", c)
	}
	waitBGPStatuses(r.Lab, r.web, "birch: router", "cedar: router")

	began := time.Now().Truncate(time.Second)
	r.startRouter()
	r.web.WaitReady()
	r.web.WaitEvent("nodeAssigned", `"birch"`, `"bgp"`)
	for _, addr := range r.web.Addresses() {
		r.router.WaitRoute(lab.HostPrefix(addr), routeVia(lab.NextHops(addr, r.birch)[0], "64601"))
	}
	peer := r.birch.WaitPeer("router", "with four prefixes and BFD", func(p v1alpha1.Peer) bool {
		return p.PrefixesSent == 4 && p.BFD == "Up"
	})
	if peer.Address != "10.77.0.1" || peer.Since.Time.Before(began) || strings.Contains(peer.LastError, "refused") ||
		peer.Message+peer.BFDMessage != "" || len(peer.Families) != 2 {
		t.Fatalf("the report is %+v", peer)
	}
	if listening := r.birch.Run("ss", "-Htln", "sport = :179"); listening != "" {
		t.Fatalf("the node listens for BGP: %s", listening)
	}
}

func (r *routedLab) connectionsSpread(*testing.T) {
	r.Client.Fetch(r.web)
	for _, addr := range r.local.Addresses() {
		pages := map[string]bool{}
		r.Wait("a page from each node's pod through "+addr.String(), func() error {
			page, err := r.Client.Get(netip.AddrPortFrom(addr, r.local.Port), "/")
			if err == nil {
				pages[page] = true
			}
			if len(pages) < len(r.Nodes) {
				return fmt.Errorf("there were only %v (last error: %w)", pages, err)
			}
			return nil
		})
	}
}

func (r *routedLab) routesFollowEndpoints(t *testing.T) {
	kept := keepsSessions(t, r.router)
	others := r.router.LogRoutes(r.web.Addresses()...)

	r.local.SetEndpoints(lab.NotReady(r.birch), lab.Terminating(r.cedar))
	r.router.WaitReaches(r.local, r.cedar)
	waitBGPStatuses(r.Lab, r.local, "cedar: router")
	for _, page := range r.Client.Fetch(r.local) {
		client := netip.MustParseAddr(page.Client)
		if page.Backend != "pod-on-cedar" || client != r.Client.IPv4 && client != r.Client.IPv6 {
			t.Fatalf("got %+v, want cedar's pod to see the client's own address", page)
		}
	}

	r.local.SetEndpoints()
	r.router.WaitReaches(r.local)
	r.local.WaitCondition("NoEndpoints")
	waitBGPStatuses(r.Lab, r.local)

	r.local.SetEndpoints(lab.Ready(r.birch), lab.Ready(r.cedar))
	r.router.WaitReaches(r.local, r.Nodes...)
	kept()
	if changes := others.Changes(); len(changes) > 0 {
		t.Fatalf("another Service's routes changed: %v", changes)
	}
}

func (r *routedLab) attributes(t *testing.T) {
	kept := keepsSessions(t, r.router)
	tags := lab.BGPObject("Community", "tags", `communities: [{name: gold, value: "64601:700"}]`) +
		lab.BGPObject("BGPAdvertisement", "standard", `communities: [gold, "64601:1", no-export], nodeSelectors: `+
			`[{matchLabels: {kubernetes.io/hostname: birch}}]`) +
		lab.BGPObject("BGPAdvertisement", "large", `communities: ["large:4200000000:2:3", "64601:1"]`)
	r.Apply(tags)
	for _, addr := range r.web.Addresses() {
		hops := lab.NextHops(addr, r.birch, r.cedar)
		birch, cedar := routeVia(hops[0], "64601"), routeVia(hops[1], "64601")
		birch.Communities, cedar.Communities = "4200000000:2:3 64601:1 64601:700 65535:65281", "4200000000:2:3 64601:1"
		r.router.WaitRoute(lab.HostPrefix(addr), birch)
		r.router.WaitRoute(lab.HostPrefix(addr), cedar)
	}
	r.Delete(tags)
	r.router.WaitRoute(lab.HostPrefix(r.web.Addresses()[0]), routeVia(r.birch.IPv4, "64601"))
	kept()
}

func (r *routedLab) selectionAndAggregation(t *testing.T) {
	kept := keepsSessions(t, r.router)
	r.Apply(lab.BGPObject("BGPAdvertisement", "routed", "serviceSelectors: [{matchLabels: {public: sure}}]"))
	r.router.WaitReaches(r.web)
	r.web.WaitCondition("NoAdvertisement", "serviceSelectors")
	r.web.Edit(func(s *corev1.Service) { s.Labels = map[string]string{"public": "sure"} })
	r.router.WaitReaches(r.web, r.Nodes...)
	r.router.WaitReaches(r.local)

	r.Apply(lab.BGPObject("BGPAdvertisement", "routed", "aggregationLength: 24, aggregationLengthV6: 120"))
	r.router.WaitReaches(r.web)
	r.waitAggregates(r.Nodes...)
	r.Client.Fetch(r.web)
	// An aggregate stays for as long as any Service yields it.
	r.local.SetEndpoints(lab.Ready(r.cedar))
	r.web.SetEndpoints()
	r.waitAggregates(r.cedar)

	r.web.SetEndpoints(lab.Ready(nil))
	r.Apply(lab.BGPObject("BGPAdvertisement", "routed", "aggregationLength: 32, aggregationLengthV6: 128"))
	r.waitAggregates()
	r.router.WaitReaches(r.web, r.Nodes...)
	kept()
}

func (r *routedLab) waitAggregates(nodes ...*lab.Node) {
	for _, text := range []string{"10.77.8.0/24", "fd77:8::/120"} {
		prefix := netip.MustParsePrefix(text)
		r.Wait("the aggregate", func() error {
			return r.router.HasNextHops(prefix, lab.NextHops(prefix.Addr(), nodes...)...)
		})
	}
}

// aggregate has the pool advertised as one prefix for each family, until the returned function is called.
func (r *routedLab) aggregate() (undo func()) {
	r.Apply(lab.BGPObject("BGPAdvertisement", "routed", "aggregationLength: 24, aggregationLengthV6: 120"))
	r.waitAggregates(r.Nodes...)
	r.router.WaitReaches(r.web)
	return func() {
		r.Apply(lab.BGPObject("BGPAdvertisement", "routed", "aggregationLength: 32, aggregationLengthV6: 128"))
		r.waitAggregates()
	}
}

func (r *routedLab) localUnderAggregate(t *testing.T) {
	undo := r.aggregate()
	r.local.SetEndpoints(lab.Ready(r.birch))
	r.router.WaitReaches(r.local, r.birch)
	r.Client.Fetch(r.local)
	// By the aggregate alone, each of these would have an even chance of reaching the node without the pod.
	for _, addr := range r.local.Addresses() {
		for range 10 {
			if _, err := r.Client.Get(netip.AddrPortFrom(addr, r.local.Port), "/"); err != nil {
				t.Fatal(err)
			}
		}
	}
	undo()
}

func (r *routedLab) aggregateOverRange(*testing.T) {
	r.Apply(lab.BGPObject("IPAddressPool", "routed", `addresses: [10.77.8.1-10.77.8.254, "fd77:8::/120"]`))
	undo := r.aggregate()
	r.Client.Fetch(r.web)
	undo()
}

// linkLocal has birch alone advertise, over a session with the router's link-local address on the LAN.
func (r *routedLab) linkLocal(*testing.T) {
	r.Gateway.IP("address add fe80::2/64 dev eth0 nodad")
	fields := strings.Fields(r.birch.Run("ip", "-6", "-brief", "address", "show", "dev", "eth0", "scope", "link"))
	birch := netip.MustParsePrefix(fields[2]).Addr()
	neighbor := map[lab.RouterKind]string{
		lab.BIRD: "protocol bgp link_local from nodes { local fe80::2; neighbor %s%%eth0 as 64601; }\n",
		lab.FRR:  "router bgp 64600\n neighbor %s peer-group nodes\n neighbor %[1]s interface eth0\nexit\n",
	}
	r.router.Change(r.router.Documented("two nodes") + fmt.Sprintf(neighbor[r.router.Kind], birch))
	peer := lab.BGPObject("BGPPeer", "link-local", `myASN: 64601, peerASN: 64600, peerAddress: "fe80::2%eth0", `+
		"dualStackAddressFamily: true, bfdProfile: quick, "+
		"nodeSelectors: [{matchLabels: {kubernetes.io/hostname: birch}}]")
	r.Apply(peer + lab.BGPObject("BGPAdvertisement", "routed", "peers: [link-local]"))
	r.birch.WaitBFD("link-local", "Up", "")
	for _, addr := range r.web.Addresses() {
		hop := birch
		if addr.Is4() {
			hop = r.birch.IPv4
		}
		r.Wait("a route by that session", func() error { return r.router.HasNextHops(lab.HostPrefix(addr), hop) })
	}
	r.Client.Fetch(r.web)
	r.Delete(peer)
	r.Apply(lab.BGPObject("BGPAdvertisement", "routed", "peers: []"))
}

func (r *routedLab) withLayer2(*testing.T) {
	r.Apply(lab.BGPObject("L2Advertisement", "too", ""))
	r.Owner(r.web)
	r.router.WaitReaches(r.web, r.Nodes...)
	r.Delete(lab.BGPObject("L2Advertisement", "too", ""))
}

// unnumbered moves cedar's session to a cable of its own, with no addresses but link-local ones.
func (r *routedLab) unnumbered(t *testing.T) {
	r.cedar.IP("link add uplink address 02:77:00:00:99:12 up type veth peer name downlink netns %s",
		r.Gateway.NamespacePath())
	// The router would heed an advertisement that offered a default route.
	r.Gateway.Sysctl("net.ipv6.conf.downlink.accept_ra", "2")
	r.Gateway.IP("link set downlink up")
	r.Kubectl("-n", r.Namespace, "delete", "bgppeer", "router")
	peer := r.BGPExample("Fairlead: unnumbered")
	r.Apply(peer + "  bfdProfile: quick\n")
	r.birch.WaitPeerError("uplink", `no interface "uplink"`)
	r.cedar.WaitPeerError("uplink", "no router advertisement")

	r.router.Change(r.router.Documented("two nodes") + r.router.Documented("unnumbered"))
	cedar := netip.MustParseAddr("fe80::77:ff:fe00:9912")
	for _, addr := range r.web.Addresses() {
		r.Wait("a route over the link", func() error { return r.router.HasNextHops(lab.HostPrefix(addr), cedar) })
	}
	r.Client.Fetch(r.web)
	r.router.WaitBFD(cedar, lab.PatientBFDMillis)
	if routes := r.Gateway.Run("ip", "-6", "route", "show", "default"); routes != "" {
		t.Fatalf("the node made itself the router's default router: %s", routes)
	}

	// The router knows no password, so a session could only be an unsigned one.
	r.Apply(peer + "  password: sesame\n")
	r.cedar.WaitPeerError("uplink", "password")
	ends := r.router.Connections()
	if slices.ContainsFunc(ends, func(end string) bool { return strings.Contains(end, "fe80") }) {
		t.Fatalf("the router has the connections %v", ends)
	}
}
