package announce

import (
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// network is what is known of this node's own network.
type network struct {
	interfaces []host.Interface
	// choose picks the usable interfaces. No link is open while it is nil.
	choose func(all []host.Interface) []host.Interface
	// links are the usable interfaces whose sockets are open; linkErrors say why the others' are not.
	links      []view.Link
	linkErrors []error
	// kernelAnswered are the addresses for which the kernel answers, whoever is elected.
	kernelAnswered map[netip.Addr]bool
	// ownAddresses are those of all its interfaces, usable or not. ipvsAddresses are those of them that IPVS serves.
	ownAddresses, ipvsAddresses map[netip.Addr]bool
}

// ChooseLinks says on which interfaces to answer, now and whenever they change. Call SetNodes afterwards.
func (a *Announcer) ChooseLinks(choose func(all []host.Interface) []host.Interface) {
	a.choose = choose
	a.refreshLinks()
}

func (a *Announcer) setInterfaces(interfaces []host.Interface) {
	if a.interfaces = interfaces; a.refreshLinks() {
		a.role.HostChanged()
	}
}

// refreshLinks picks the usable links afresh, and reports whether they have changed.
func (a *Announcer) refreshLinks() bool {
	if a.choose == nil {
		return false
	}
	usable := a.choose(a.interfaces)
	answered, own := host.KernelAnswered(a.interfaces, usable), host.Addresses(a.interfaces)
	for addr := range a.addresses {
		if answered[addr] != a.kernelAnswered[addr] || own[addr] != a.ownAddresses[addr] {
			a.Replan(addr)
		}
	}
	was := a.links
	a.kernelAnswered, a.ownAddresses, a.ipvsAddresses = answered, own, host.IPVSAddresses(a.interfaces)
	a.devices.Table.SetSelf(host.MainAddresses(a.interfaces))
	a.links, a.linkErrors = a.devices.Wire.SetLinks(usable)
	return !reflect.DeepEqual(was, a.links)
}

// Self returns what other nodes need to know of this one, as it is now.
func (a *Announcer) Self() view.Speaker {
	return view.Speaker{Links: a.links, HandOver: a.handsOver(), Unreached: a.handOverStatus.Unreached}
}

// SetNodes says what is known of all nodes, and has every address planned again. The election starts when this node is
// among them with a Speaker, which must be Self. Leave that out until the other nodes can know its links, or they
// would take it for a host outside the cluster.
func (a *Announcer) SetNodes(nodes []*view.Node) {
	now := time.Now()
	isSelf := func(n *view.Node) bool { return n.Name == a.options.Node && n.Speaker != nil }
	if a.machine == nil && slices.ContainsFunc(nodes, isSelf) {
		a.machine = election.New(a.options, now)
	}
	macs := view.IndexMACs(nodes)
	a.devices.Wire.SetMACs(macs)
	a.devices.Table.SetNodes(a.options.Node, a.links, nodes)
	if a.health != nil {
		a.health.SetNodes(nodes)
	}
	if a.machine != nil {
		a.machine.SetNodes(now, nodes, macs)
	}
	a.replanAll()
}

// Started reports whether the election has started.
func (a *Announcer) Started() bool { return a.machine != nil }

// SetPeers says with which routers to hold BGP sessions, whether this node is cordoned, and its place among
// all nodes, which is its turn to restart a session.
func (a *Announcer) SetPeers(peers []config.Peer, cordoned bool, turn int) {
	a.devices.Advertiser.SetPeers(peers, cordoned, turn)
	a.replanAll()
}

// SetCurrent says whether the Role is in touch with the source of its nodes and plans. At first it is taken to be.
func (a *Announcer) SetCurrent(current bool) {
	if a.machine != nil {
		a.machine.SetAPI(time.Now(), current)
	}
}

// TakeFrame takes one frame from a link's budget for ARP, for the Role's own use, and reports whether there was one.
func (a *Announcer) TakeFrame(link string) bool {
	return a.machine != nil && a.machine.TakeFrame(time.Now(), link)
}
