package bgp_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// peering is one BGPPeer. The router tells them apart by the source address that each is given.
type peering struct {
	name, source, spec string
	// router is how the router is set up for it; nil if it is not.
	router *neighbor
	// Either a route arrives with asPath, or the report says failure.
	asPath, failure string
}

const (
	toRouter     = "peerAddress: 10.77.0.1, "
	external     = "myASN: 64601, peerASN: 64600"
	peerPassword = "open-sesame"
)

var peerings = []peering{
	{name: "internal", source: "10.77.0.21", spec: toRouter + "myASN: 64600, peerASN: 64600",
		router: &neighbor{as: 64600, generous: true}},
	{name: "four-byte", source: "10.77.0.22", spec: toRouter + "myASN: 4200000001, peerASN: 4200000000",
		router: &neighbor{as: 4200000001, routerAS: 4200000000}, asPath: "4200000001"},
	{name: "local-asn", source: "10.77.0.23", spec: toRouter + external + ", localASN: 64700",
		router: &neighbor{as: 64700}, asPath: "64700"},
	{name: "any-external", source: "10.77.0.24", spec: toRouter + "myASN: 64601, dynamicASN: external",
		router: &neighbor{}, asPath: "64601"},
	{name: "any-internal", source: "10.77.0.25", spec: toRouter + "myASN: 64600, dynamicASN: internal",
		router: &neighbor{as: 64600}},
	{name: "timers", source: "10.77.0.26", spec: toRouter + external + ", holdTime: 45s, keepaliveTime: 5s, " +
		"connectTime: 2s, routerID: 10.9.9.9", router: &neighbor{}, asPath: "64601"},
	{name: "password", source: "10.77.0.27", spec: toRouter + external + ", password: " + peerPassword,
		router: &neighbor{password: peerPassword}, asPath: "64601"},
	{name: "secret", source: "10.77.0.28", spec: toRouter + external + ", passwordSecret: {name: key}",
		router: &neighbor{password: peerPassword}, asPath: "64601"},
	{name: "port", source: "10.77.0.29", spec: toRouter + external + ", peerPort: 1179",
		router: &neighbor{}, asPath: "64601"},
	{name: "multihop", source: "10.77.0.30", spec: external + ", peerAddress: 10.77.9.1, ebgpMultiHop: true, " +
		"bfdProfile: far", router: &neighbor{far: true, bfd: true}, asPath: "64601"},
	{name: "multihop6", source: "fd77::30", spec: external + `, peerAddress: "fd77:9::1", ebgpMultiHop: true, ` +
		`bfdProfile: far`, router: &neighbor{far: true, bfd: true}, asPath: "64601"},
	{name: "ipv6", source: "fd77::31", spec: external + `, peerAddress: "fd77::1", bfdProfile: passive, password: ` +
		peerPassword, router: &neighbor{bfd: true, password: peerPassword}, asPath: "64601"},
	{name: "both-on-ipv6", source: "fd77::32", spec: `myASN: 64632, peerASN: 64600, peerAddress: "fd77::1", ` +
		`dualStackAddressFamily: true`, router: &neighbor{as: 64632, dualStack: true}, asPath: "64632"},
	{name: "half-taken", source: "10.77.0.33", spec: toRouter + external +
		", dualStackAddressFamily: true, bfdProfile: passive", router: &neighbor{}, asPath: "64601"},
	{name: "device", source: "10.77.1.11", spec: external + ", peerAddress: 10.77.1.1, vrf: eth1",
		router: &neighbor{}, asPath: "64601"},

	{name: "their-asn", source: "10.77.0.41", spec: toRouter + "myASN: 64601, peerASN: 64999", router: &neighbor{},
		failure: "the router is AS 64600, but peerASN is 64999"},
	{name: "our-asn", source: "10.77.0.42", spec: toRouter + "myASN: 64999, peerASN: 64600", router: &neighbor{},
		failure: "(bad peer as); check that it expects AS 64999"},
	{name: "not-external", source: "10.77.0.43", spec: toRouter + "myASN: 64600, dynamicASN: external",
		router: &neighbor{as: 64600}, failure: "dynamicASN is external"},
	{name: "not-internal", source: "10.77.0.44", spec: toRouter + "myASN: 64601, dynamicASN: internal",
		router: &neighbor{}, failure: "an internal peer must be AS 64601"},
	{name: "other-password", source: "10.77.0.45", spec: toRouter + external + ", password: " + peerPassword,
		router: &neighbor{password: "barley"}, failure: "another password or none"},
	{name: "unwanted-password", source: "10.77.0.46", spec: toRouter + external + ", password: " + peerPassword,
		router: &neighbor{}, failure: "another password or none"},
	{name: "no-password", source: "10.77.0.47", spec: toRouter + external, router: &neighbor{password: peerPassword},
		failure: "expects a password"},
	{name: "stranger", source: "10.77.0.48", spec: toRouter + external, failure: "has 10.77.0.48 as a neighbor"},
	{name: "closed-port", source: "10.77.0.49", spec: toRouter + external + ", peerPort: 1180, bfdProfile: far",
		router: &neighbor{bfd: true}, failure: "10.77.0.1:1180 refused"},
	{name: "off-link", source: "10.77.0.50", spec: external + ", peerAddress: 10.77.9.1", router: &neighbor{far: true},
		failure: "off-link, behind gateway 10.77.0.5"},
	{name: "nobody", source: "10.77.0.51", spec: external + ", peerAddress: 10.77.0.98",
		failure: "no host on the link answers for 10.77.0.98"},
	{name: "no-vrf", source: "10.77.0.52", spec: toRouter + external + ", vrf: red",
		failure: `no VRF or interface "red"`},
	{name: "routers-id", source: "10.77.0.53", spec: toRouter + "myASN: 64600, peerASN: 64600, routerID: 10.77.0.1",
		router: &neighbor{as: 64600}, failure: "routerID must name the node"},
}

func (p peering) addr() netip.Addr { return netip.MustParseAddr(p.source) }

func (p peering) object() string {
	return lab.BGPObject("BGPPeer", p.name, fmt.Sprintf("%s, sourceAddress: %q", p.spec, p.source))
}

// peerLab has one node that holds all the peerings with one router.
type peerLab struct {
	*lab.Lab
	router    *lab.Router
	node      *lab.Node
	neighbors []neighbor
	web       *lab.Service
}

func passwordSecret(password string) string {
	return "---\napiVersion: v1\nkind: Secret\nmetadata: {name: key}\ntype: kubernetes.io/basic-auth\nstringData: " +
		"{password: " + password + "}\n"
}

func newPeerLab(t *testing.T, kind lab.RouterKind) *peerLab {
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy(), lab.SecondLAN(), lab.SpeakerFlags("--log-level=debug"))
	p := &peerLab{Lab: l, router: l.Gateway.AddRouter(kind), node: l.Nodes[0]}
	objects := lab.BGPObject("IPAddressPool", "routed", `addresses: [10.77.8.0/24, "fd77:8::/120"]`) +
		lab.BGPObject("BGPAdvertisement", "routed", "") + passwordSecret(peerPassword) +
		lab.BGPObject("BFDProfile", "far", lab.PatientBFD) +
		lab.BGPObject("BFDProfile", "passive", lab.PatientBFD+", passiveMode: true")
	var addresses strings.Builder
	for _, each := range peerings {
		objects += each.object()
		if each.name != "device" {
			fmt.Fprintf(&addresses, "address add %s dev eth0\n", lab.HostPrefix(each.addr()))
		}
		if each.router != nil {
			n := *each.router
			n.address = each.addr()
			p.neighbors = append(p.neighbors, n)
		}
	}
	p.node.IP("%s", &addresses)
	p.layDetours()
	p.router.Start(configOf(kind, p.neighbors))
	l.Apply(objects)
	p.web = l.Service("web", lab.Pinned("10.77.8.1", "fd77:8::1"))
	return p
}

// layDetour puts a hop between a node's addresses that end in 30 and the router's loopback addresses.
func layDetour(l *lab.Lab, node *lab.Host) {
	hop := l.AddHost("hop")
	l.LAN.Plug(hop, 5)
	hop.Forward()
	hop.RouteThrough(l.Gateway.NIC)
	l.Gateway.IP(`address add 10.77.9.1/32 dev lo
		address add fd77:9::1/128 dev lo
		route add 10.77.0.30/32 via 10.77.0.5
		route add fd77::30/128 via fd77::5`)
	node.IP("route add 10.77.9.1/32 via 10.77.0.5\nroute add fd77:9::1/128 via fd77::5")
}

// layDetours makes sure that each setting is needed for its session to come up.
func (p *peerLab) layDetours() {
	layDetour(p.Lab, p.node.Host)
	// Only a socket bound to eth1 escapes this route, which leads nowhere.
	p.node.IP("route add 10.77.1.1/32 via 10.77.0.99")
	p.Gateway.Nft(`table ip port {
		chain early { type filter hook prerouting priority raw; ip saddr 10.77.0.29 tcp dport 179 drop; }
		chain moved { type nat hook prerouting priority dstnat; tcp dport 1179 redirect to :179; }
	}`)
}

func TestBGPPeerSettings(t *testing.T) {
	withEachRouter(t, func(t *testing.T, kind lab.RouterKind) {
		p := newPeerLab(t, kind)
		p.Story(t, "sound peers get their routes, and the rest say why not", p.routesAndErrors)
		p.Story(t, "a family that the router declines is not ready", p.declinedFamily)
		p.Story(t, "BFD over IPv6, passive and multihop", p.bfdKinds)
		p.Story(t, "localPref goes to the peers named", p.localPref)
		p.Story(t, "too many communities leave the route as it was", p.tooManyCommunities)
		p.Story(t, "received routes are dropped", p.receivedRoutes)
		p.Story(t, "peers change without disturbing the others", p.peersChange)
		p.Story(t, "BFD starts for a router that turns BGP away until it does", func(*testing.T) {
			p.router.WaitBFD(netip.MustParseAddr("10.77.0.49"), lab.PatientBFDMillis)
		})
		p.Story(t, "no password is shown", p.passwordsHidden)
	})
}

func (p *peerLab) prefixFor(source netip.Addr) netip.Prefix {
	if source.Is4() {
		return netip.MustParsePrefix("10.77.8.1/32")
	}
	return netip.MustParsePrefix("fd77:8::1/128")
}

func (p *peerLab) routesAndErrors(*testing.T) {
	// The node's own IPv4 address is the next hop on the IPv6 session that carries both families.
	hops := map[netip.Prefix][]netip.Addr{p.prefixFor(p.node.IPv4): {p.node.IPv4}}
	for _, each := range peerings {
		if each.failure != "" {
			p.node.WaitPeerError(each.name, each.failure)
			continue
		}
		prefix := p.prefixFor(each.addr())
		p.router.WaitRoute(prefix, routeVia(each.addr(), each.asPath))
		hops[prefix] = append(hops[prefix], each.addr())
	}
	p.router.WaitRoute(p.prefixFor(p.node.IPv4), routeVia(p.node.IPv4, "64632"))
	for prefix, want := range hops {
		p.Wait("no other route", func() error { return p.router.HasNextHops(prefix, want...) })
	}
	p.router.WaitNeighbor(netip.MustParseAddr("10.77.0.26"),
		lab.Neighbor{RouterID: netip.MustParseAddr("10.9.9.9"), HoldSeconds: 45})
	p.router.WaitNeighbor(netip.MustParseAddr("fd77::31"), lab.Neighbor{RouterID: p.node.IPv4, HoldSeconds: 15})

	var broken string
	for _, each := range peerings {
		if each.failure != "" && each.name != "closed-port" {
			broken += each.object()
		}
	}
	p.Delete(broken)
	p.node.WaitReport("the sound sessions, and one more", func(s v1alpha1.SpeakerStatus) bool {
		return s.Sessions == "15/16"
	})
	p.Wait("the router to have no other connection", func() error {
		if ends := p.router.Connections(); len(ends) != 15 {
			return fmt.Errorf("it has %v", ends)
		}
		return nil
	})
}

func (p *peerLab) declinedFamily(t *testing.T) {
	p.Apply(lab.BGPObject("IPAddressPool", "side", `addresses: ["fd77:7::/120"], autoAssign: false`) +
		lab.BGPObject("BGPAdvertisement", "routed", "ipAddressPools: [routed]") +
		lab.BGPObject("BGPAdvertisement", "side", "ipAddressPools: [side], peers: [half-taken]"))
	side := p.Service("side", lab.IPv6Only(), lab.FromPool("side"))
	waitBGPStatuses(p.Lab, side, "birch: half-taken")
	if c := side.WaitCondition("takes no IPv6 routes"); c.Status != "False" {
		t.Fatalf("Ready is %+v", c)
	}
	peer := p.node.WaitEstablished("half-taken")
	if peer.PrefixesSent != 1 || !slices.Equal(peer.Families, []string{"IPv4"}) {
		t.Fatalf("the report is %+v", peer)
	}
}

func (p *peerLab) bfdKinds(*testing.T) {
	p.node.WaitBFD("half-taken", "Down", "waiting in passive mode")
	if p.router.Kind == lab.BIRD {
		// BIRD sends multihop BFD with a TTL of 64.
		p.node.WaitBFD("multihop", "Down", "TTL 63, below the profile's minimumTtl of 254")
		p.node.WaitBFD("multihop6", "Down", "TTL 63")
		p.Apply(lab.BGPObject("BFDProfile", "far", lab.PatientBFD+", minimumTtl: 63"))
	}
	for name, source := range map[string]string{"ipv6": "fd77::31", "multihop": "10.77.0.30", "multihop6": "fd77::30"} {
		p.node.WaitBFD(name, "Up", "")
		p.router.WaitBFD(netip.MustParseAddr(source), lab.PatientBFDMillis)
	}
}

func (p *peerLab) localPref(t *testing.T) {
	kept := keepsSessions(t, p.router)
	p.Apply(lab.BGPObject("IPAddressPool", "liked", "addresses: [10.77.7.7/32], autoAssign: false") +
		lab.BGPObject("BGPAdvertisement", "liked",
			"ipAddressPools: [liked], localPref: 250, peers: [any-internal, local-asn]"))
	liked := p.Service("liked", lab.IPv4Only(), lab.FromPool("liked"))
	prefix := netip.MustParsePrefix("10.77.7.7/32")
	internal, external := netip.MustParseAddr("10.77.0.25"), netip.MustParseAddr("10.77.0.23")
	p.router.WaitRoute(prefix, lab.Route{NextHop: internal, LocalPref: 250})
	p.router.WaitRoute(prefix, routeVia(external, "64700"))
	waitBGPStatuses(p.Lab, liked, "birch: any-internal local-asn")
	if err := p.router.HasNextHops(prefix, internal, external); err != nil {
		t.Fatal(err)
	}
	kept()
}

func (p *peerLab) tooManyCommunities(t *testing.T) {
	kept := keepsSessions(t, p.router)
	communities := make([]string, 1100)
	for i := range communities {
		communities[i] = fmt.Sprintf(`"64601:%d"`, i)
	}
	wordy := lab.BGPObject("BGPAdvertisement", "wordy",
		"ipAddressPools: [routed], peers: [local-asn], communities: ["+strings.Join(communities, ", ")+"]")
	p.Apply(wordy)
	p.node.WaitPeer("local-asn", "refusing a route", func(peer v1alpha1.Peer) bool {
		return strings.Contains(peer.Message, "1100 communities of 10.77.8.1/32")
	})
	source := netip.MustParseAddr("10.77.0.23")
	p.router.WaitRoute(p.prefixFor(source), routeVia(source, "64700"))
	p.Delete(wordy)
	kept()
}

func (p *peerLab) receivedRoutes(t *testing.T) {
	internal := netip.MustParseAddr("10.77.0.21")
	p.router.WaitNeighbor(internal, lab.Neighbor{RouterID: internal, HoldSeconds: 15, Sent: 2})
	// Had the router's route been let in, it would beat ours, which would then not be sent.
	p.Service("contested", lab.IPv4Only(), lab.Pinned(contested.Addr().String()))
	p.router.WaitRoute(contested, routeVia(internal, ""))
	if err := p.router.HasNextHops(elsewhere); err != nil {
		t.Fatalf("a route was passed on: %v", err)
	}
	if routes := p.node.Run("ip", "route", "show", "table", "all", elsewhere.String()); routes != "" {
		t.Fatalf("a route was installed: %s", routes)
	}
}

func (p *peerLab) peersChange(t *testing.T) {
	rotated, retimed := netip.MustParseAddr("10.77.0.28"), netip.MustParseAddr("10.77.0.26")
	others := func() []string {
		return slices.DeleteFunc(p.router.Connections(), func(end string) bool {
			return strings.HasPrefix(end, rotated.String()+":") || strings.HasPrefix(end, retimed.String()+":")
		})
	}
	before := others()
	p.Apply(passwordSecret(peerPassword+"-2") +
		lab.BGPObject("BGPPeer", "timers", toRouter+external+", sourceAddress: 10.77.0.26, holdTime: 60s") +
		lab.BGPObject("BGPPeer", "a-twin", toRouter+external+", sourceAddress: 10.77.0.24") +
		lab.BGPObject("BGPPeer", "elsewhere", toRouter+external+", sourceAddress: 10.77.0.12"))
	p.node.WaitPeerError("a-twin", `BGPPeer "any-external" already connects`)
	p.node.WaitPeerError("elsewhere", "10.77.0.12 is not a usable address of this node")
	p.node.WaitPeerError("secret", "another password")
	p.router.WaitNeighbor(retimed, lab.Neighbor{RouterID: retimed, HoldSeconds: 60})

	p.neighbors[slices.IndexFunc(p.neighbors,
		func(n neighbor) bool { return n.address == rotated })].password = peerPassword + "-2"
	p.router.Change(configOf(p.router.Kind, p.neighbors))
	p.node.WaitEstablished("secret")
	p.router.WaitRoute(p.prefixFor(rotated), routeVia(rotated, "64601"))
	if after := others(); !slices.Equal(before, after) {
		t.Fatalf("a session was reset: the router had %v, and has %v", before, after)
	}
}

func (p *peerLab) passwordsHidden(t *testing.T) {
	for where, text := range map[string]string{
		"the speaker's log":    p.node.Speaker.Log(),
		"the controller's log": p.Controller.Log(),
		"an object": p.Kubectl("get", "-A", "-o", "yaml",
			"speakers,events,services,configmaps,servicebgpstatuses"),
		"a BGPPeer's status": p.Kubectl("get", "-A", "-o", "jsonpath={.items[*].status}", "bgppeers"),
	} {
		if strings.Contains(text, peerPassword) {
			t.Errorf("%s has the password:\n%s", where, text)
		}
	}
}
