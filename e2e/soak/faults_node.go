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

// In each of these faults a node stays on the wire and stops serving. Each hits a node that answers for an anchor, and
// lasts until the anchors have left it, so that a node that keeps them fails the traffic check.

// anchorOwner picks a node that answers for an anchor, once its peers watch it.
func (s *soak) anchorOwner() (*lab.Node, *role) {
	onLAN := s.anchors[s.choice(anchorsOnLAN)]
	node := s.Owner(onLAN.Service)
	s.WaitWatched(node.NIC)
	s.journal.note("it hits %s, which answers for %s", node.Name, onLAN.Name)
	return node, s.speakers[slices.Index(s.Nodes, node)]
}

func (s *soak) waitAnchorsLeave(node *lab.Node) {
	s.wait("the anchors to leave "+node.Name, func() error {
		now := s.wireCheck.next()
		for _, addr := range s.anchorAddresses {
			if at := now.answered[addr]; poolOf(addr).l2 && (at == nil || slices.Contains(at, node.Name)) {
				return fmt.Errorf("%s is at %v", addr, at)
			}
		}
		return nil
	})
}

// stopKubernetes does as k3s-killall.sh: the machine stays up, without its speaker, kube-proxy and rules.
func (s *soak) stopKubernetes() (undo func()) {
	node, speaker := s.anchorOwner()
	if s.choice(2) == 0 {
		speaker.Stop()
	} else {
		s.kill(speaker)
	}
	s.down = speaker
	node.StopKubeProxy()
	node.DeleteKubeProxyRules()
	s.waitAnchorsLeave(node)
	return func() {
		s.down = nil
		node.StartKubeProxy()
		s.revive(speaker)
	}
}

func (s *soak) loseKubeProxy() (undo func()) {
	node, _ := s.anchorOwner()
	node.StopKubeProxy()
	node.DeleteKubeProxyRules()
	s.waitAnchorsLeave(node)
	return node.StartKubeProxy
}

// dropIP has the node's firewall drop all IP that comes in. ARP is not IP, and passes.
func (s *soak) dropIP() (undo func()) {
	node, _ := s.anchorOwner()
	node.Nft(`table inet firewall { chain prerouting {
		type filter hook prerouting priority raw
		iifname eth0 icmpv6 type != { nd-neighbor-solicit, nd-neighbor-advert } drop
		iifname eth0 meta l4proto != icmpv6 drop
	}; }`)
	s.waitAnchorsLeave(node)
	return func() { node.Nft("delete table inet firewall") }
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
	node, _ := s.anchorOwner()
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
	node, _ := s.anchorOwner()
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
