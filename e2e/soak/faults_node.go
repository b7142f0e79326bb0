package soak

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// In each of these faults a node dies, or loses part of the network. Most hit a node that answers for an anchor, and
// last until the anchors have left it, so that a node that keeps them fails the traffic check.

// watchedOwner returns the node that answers for a Service, once its peers watch it.
func (s *soak) watchedOwner(service *lab.Service) *lab.Node {
	s.WaitProxied(service)
	node := s.Owner(service)
	s.WaitWatched(node.NIC)
	s.journal.note("it hits %s, which answers for %s", node.Name, service.Name)
	return node
}

// anchorOwner picks a node that answers for an anchor.
func (s *soak) anchorOwner() (*lab.Node, *role) {
	node := s.watchedOwner(s.anchors[s.choice(anchorsOnLAN)].Service)
	return node, s.speakerOf(node)
}

// victim is anchorOwner, for a fault that may break the node's own connections.
func (s *soak) victim() (*lab.Node, *role) {
	node, speaker := s.anchorOwner()
	s.expose(node)
	return node, speaker
}

func (s *soak) speakerOf(node *lab.Node) *role { return s.speakers[slices.Index(s.Nodes, node)] }

// alsoJudge holds a Service of the present fault to the same limit as the anchors.
func (s *soak) alsoJudge(service *lab.Service) {
	s.trafficCheck.limitTo(func(name string) bool { return isAnchor(name) || name == service.Name })
}

// waitAnchorsLeave waits until other nodes answer for the anchors on layer 2.
func (s *soak) waitAnchorsLeave(node *lab.Node) {
	s.wait("the anchors to leave "+node.Name, func() error { return s.anchorsHaveLeft(node) })
}

func (s *soak) anchorsHaveLeft(node *lab.Node) error {
	now := s.wireCheck.next()
	for _, addr := range s.anchorAddresses {
		if at := now.answered[addr]; poolOf(addr).l2 && (at == nil || slices.Contains(at, node.Name)) {
			return fmt.Errorf("%s is at %v", addr, at)
		}
	}
	return nil
}

func (s *soak) waitTrafficLeaves(node *lab.Node) {
	s.wait("the traffic to leave "+node.Name, func() error { return s.trafficHasLeft(node) })
}

// trafficHasLeft also wants the router to have routes through the other nodes alone.
func (s *soak) trafficHasLeft(node *lab.Node) error {
	for _, a := range s.anchors {
		if a.pool.bgp {
			if err := s.router.Reaches(a.Addresses(), node.Others()...); err != nil {
				return err
			}
		}
	}
	return s.anchorsHaveLeft(node)
}

// powerOff wants new connections to avoid the node's pod, which the endpoints go on listing.
func (s *soak) powerOff() (undo func()) {
	node, speaker := s.victim()
	node.PowerOff()
	s.down = speaker
	s.waitTrafficLeaves(node)
	s.Client.MustConnect(s.anchor("first").Service)
	s.Client.MustConnect(s.anchor("routed").Service)
	return func() {
		s.down = nil
		node.Boot()
		s.revive(speaker)
	}
}

// isolateOnlyNode blocks a node's port for all but the API server, while a Local Service has its only pod there.
func (s *soak) isolateOnlyNode() (undo func()) {
	node, _ := s.victim()
	local := s.Service("only", lab.Local(node))
	local.WaitReady()
	s.alsoJudge(local)
	port, control := s.LAN.Ports(node.Host), s.LAN.Ports(s.Control)
	unblock := s.LAN.Drop("iifname "+port+" oifname != "+control, "oifname "+port+" iifname != "+control)
	local.WaitCondition("LinkIsolated", node.Name)
	s.waitTrafficLeaves(node)
	return func() {
		unblock()
		local.WaitReady()
		local.Delete()
	}
}

// filterOnBareLink gives the nodes a link with no address, where the stack's rp_filter drops what clients send to a
// Service that is answered there.
func (s *soak) filterOnBareLink() (undo func()) {
	if s.bareLAN == nil {
		s.bareLAN = s.AddLAN()
	}
	for i, node := range s.Nodes {
		node.IP("address flush dev %s scope global", s.bareLAN.Plug(node.Host, byte(11+i)).Interface)
	}
	config := lab.AddressPool("bare", "autoAssign: false, addresses: [10.77.1.200/32]") +
		lab.L2Advertisement("bare", "ipAddressPools: [bare]")
	s.Apply(config)
	bare := s.Service("bare", lab.IPv4Only(), lab.FromPool("bare"))
	s.WaitFindings("ReversePathFilter.*eth1 has no IPv4 address")
	return func() {
		bare.Delete()
		s.Delete(config)
		for _, node := range s.Nodes {
			node.IP("link delete eth1")
			node.NICs = node.NICs[:1]
		}
	}
}

func (s *soak) cutOffFromAPI() (undo func()) {
	node, _ := s.anchorOwner()
	undo = s.LAN.Partition(lab.Hosts(node), []*lab.Host{s.Control})
	s.waitAnchorsLeave(node)
	return undo
}

func (s *soak) dropBroadcasts() (undo func()) {
	node, _ := s.anchorOwner()
	undo = s.LAN.Drop("oifname " + s.LAN.Ports(node.Host) + " ether daddr & 01:00:00:00:00:00 != 00:00:00:00:00:00")
	s.waitAnchorsLeave(node)
	return undo
}

// forbidOneKind restarts a speaker that may then not read one kind of object. It may serve or yield, and the traffic
// check shows that it does one of the two.
func (s *soak) forbidOneKind() (undo func()) {
	_, speaker := s.anchorOwner()
	kind := []string{"endpointslices", "services", "nodes", "l2advertisements", "bfdprofiles"}[s.choice(5)]
	s.journal.note("it may not read %s", kind)
	undo = intercept([]*role{speaker}, func(w http.ResponseWriter, r *http.Request, pass http.HandlerFunc) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/"+kind) {
			refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
		} else {
			pass(w, r)
		}
	})
	s.kill(speaker)
	s.revive(speaker)
	s.pause(2 * unreachableSamples * sampleInterval)
	return undo
}

// dieBehindARPCache cuts a node off while the switch goes on answering ARP in its name.
func (s *soak) dieBehindARPCache() (undo func()) {
	node, _ := s.victim()
	entries := map[netip.Addr]lab.MAC{}
	for addr, at := range s.wireCheck.next().answered {
		if slices.Contains(at, node.Name) {
			entries[addr] = node.MAC
		}
	}
	forget := s.LAN.CacheARP(entries)
	node.PullCable()
	s.waitAnchorsLeave(node)
	return func() {
		forget()
		node.PlugCable()
	}
}

// dieWithOwnAddress cuts off a node whose own address a Service has. That address cannot move, so the Service must stop
// being Ready.
func (s *soak) dieWithOwnAddress() (undo func()) {
	node, _ := s.victim()
	config := lab.L2Pool("own", node.IPv4.String()+"/32") + lab.L2Advertisement("own", "ipAddressPools: [own]")
	s.Apply(config)
	own := s.Service("own", lab.IPv4Only(), lab.FromPool("own"))
	own.WaitReady()
	node.PullCable()
	own.WaitCondition("NodeDown", node.Name)
	s.waitAnchorsLeave(node)
	return func() {
		node.PlugCable()
		own.WaitReady()
		own.Delete()
		s.Delete(config)
	}
}
