package mirror

import (
	"net/netip"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// nodeMirror is the part of a Mirror that is kept by node.
type nodeMirror struct {
	nodes      map[view.Key]*view.Node
	speakers   map[view.Key]*view.Speaker
	leases     leaseClocks
	leaseStore *leaseStore
	// renewalFails is true while a speaker cannot renew its own Lease.
	renewalFails bool
	joined       map[string]*view.Node
}

func (m *Mirror) watchNodes() {
	c := m.client
	m.nodes = addStore(m, sourceOf("nodes", "", c.Builtin.Nodes()), viewNode,
		func(view.Key, *view.Node, *view.Node) { m.touchNodes() }).items
	m.speakers = addStore(m, custom(c, kube.Speakers, c.Namespace), decoded(m.viewSpeaker),
		func(view.Key, *view.Speaker, *view.Speaker) { m.touchNodes() }).items
	m.watchLeases(sourceOf(kube.LeasesResource, v1alpha1.SpeakerLeaseLabel, c.Builtin.Leases(c.Namespace)))
}

// Nodes returns the nodes as of the last Drain, by name. A speaker's have only the Peers that are established.
func (m *Mirror) Nodes() map[string]*view.Node {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.joined
}

// joinNodes puts each Node together with its Speaker and its Lease, and reports whether that changed anything.
func (m *Mirror) joinNodes() bool {
	joined := make(map[string]*view.Node, len(m.nodes))
	for _, bare := range m.nodes {
		node := *bare
		node.Speaker = m.speakers[view.Key{Namespace: m.client.Namespace, Name: node.Name}]
		node.Lease = m.leases.state(node.Name)
		node.Upgrading = node.Lease == view.LeaseStopping && m.leases[node.Name].upgrading
		// A Speaker that was deleted, alone or with its CRD, says nothing about a speaker that still holds its Lease.
		if last := m.joined[node.Name]; node.Speaker == nil && node.Lease != view.LeaseGone && last != nil {
			node.Speaker = last.Speaker
		}
		joined[node.Name] = &node
	}
	if reflect.DeepEqual(joined, m.joined) {
		return false
	}
	m.joined = joined
	return true
}

func viewNode(node *corev1.Node) *view.Node {
	v := &view.Node{Name: node.Name, UID: string(node.UID), Labels: node.Labels, Cordoned: node.Spec.Unschedulable}
	for _, condition := range node.Status.Conditions {
		holds := condition.Status == corev1.ConditionTrue
		switch condition.Type {
		case corev1.NodeReady:
			v.Ready = holds
		case corev1.NodeNetworkUnavailable:
			v.NetworkUnavailable = holds
		}
	}
	for _, address := range node.Status.Addresses {
		addr, err := netip.ParseAddr(address.Address)
		if err == nil && (address.Type == corev1.NodeInternalIP || address.Type == corev1.NodeExternalIP) {
			v.Addresses = append(v.Addresses, addr)
		}
	}
	return v
}

func (m *Mirror) viewSpeaker(speaker *v1alpha1.Speaker) *view.Speaker {
	status := speaker.Status
	v := &view.Speaker{
		IgnoresExcludeLabel: status.IgnoresExcludeLabel, Cleared: status.Version == "",
		HandOver: status.HandOver != nil && status.HandOver.Enabled, KubeProxyHealthy: status.KubeProxyHealthy,
		DHCPLeases: reportedLeases(speaker),
	}
	for _, search := range status.DHCPSearches {
		if subnet, err := netip.ParsePrefix(search.Subnet); err == nil {
			server, _ := netip.ParseAddr(search.Server)
			v.DHCPSearches = append(v.DHCPSearches, view.DHCPSearch{Subnet: subnet, Server: server})
		}
	}
	if status.HandOver != nil {
		v.Unreached = status.HandOver.Unreached
	}
	for _, f := range status.Faults {
		v.Faults = append(v.Faults, view.Fault{
			Node: f.Node, Addresses: view.ParseAddresses(f.Addresses), Family: view.Family(f.Family),
			Why: reason.FromNote(f.Note),
		})
	}
	for _, link := range status.Links {
		if mac, ok := view.ParseMAC(link.MAC); ok {
			v.Links = append(v.Links, viewLink(link, mac))
		}
	}
	for _, conflict := range status.Conflicts {
		addr, err := netip.ParseAddr(conflict.Address)
		if mac, ok := view.ParseMAC(conflict.MAC); ok && err == nil {
			v.Conflicts = append(v.Conflicts, view.Conflict{Address: addr, MAC: mac, Link: conflict.Link})
		}
	}
	for _, plane := range status.ControlPlanes {
		v.ControlPlanes = append(v.ControlPlanes, view.ParseAddresses([]string{plane.Address})...)
	}
	// A cordoned speaker needs to know whose sessions are up. The rest would only have every speaker look at every
	// address again.
	for _, peer := range status.Peers {
		if p := viewPeer(peer); m.forController {
			v.Peers = append(v.Peers, p)
		} else if p.Established {
			v.Peers = append(v.Peers, view.Peer{Name: p.Name, Established: true, Families: p.Families})
		}
	}
	if m.forController {
		v.DeadNodes = status.DeadNodes
		for _, link := range status.Links {
			if link.Isolated {
				v.IsolatedLinks = append(v.IsolatedLinks, link.Name)
			}
		}
	}
	return v
}

func viewLink(link v1alpha1.Link, mac view.MAC) view.Link {
	v := view.Link{
		Name: link.Name, MAC: mac, NoCarrier: link.NoCarrier,
		Gateways: view.ParseAddresses(link.Gateways), Default: link.Default,
		Deprecated: view.ParseAddresses(link.DeprecatedAddresses),
	}
	for _, text := range link.PortMACs {
		if port, ok := view.ParseMAC(text); ok {
			v.PortMACs = append(v.PortMACs, port)
		}
	}
	for _, text := range link.Addresses {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			v.Addresses = append(v.Addresses, prefix)
		}
	}
	return v
}

func viewPeer(peer v1alpha1.Peer) view.Peer {
	v := view.Peer{Name: peer.Name, Established: peer.State == v1alpha1.PeerEstablished, Problem: peer.LastError}
	if v.Established {
		v.Problem = peer.Message
	}
	for _, family := range peer.Families {
		v.Families = append(v.Families, view.Family(family))
	}
	return v
}

// OwnedBy has an object deleted together with its node.
func (m *Mirror) OwnedBy(name string) []metav1.OwnerReference {
	m.mu.Lock()
	defer m.mu.Unlock()
	if node := m.nodes[view.Key{Name: name}]; node != nil {
		return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(node.UID)}}
	}
	return nil
}

// Shows reports whether the other speakers see a Speaker as it was written.
func (m *Mirror) Shows(speaker *v1alpha1.Speaker) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := view.Key{Namespace: m.client.Namespace, Name: speaker.Name}
	return reflect.DeepEqual(m.speakers[key], m.viewSpeaker(speaker))
}
