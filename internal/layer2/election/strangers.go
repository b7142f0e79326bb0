package election

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// A stranger is a host that answers for a Service address with a MAC that no Speaker lists. It is outside the cluster,
// or it is a node without a Speaker, where MetalLB may still run. An answer from a switch's cache counts too: the host
// may have gone, but it cannot be told from one that is asleep or drops ping.

const (
	// A stranger that was heard must miss this many queries in a row to have gone.
	queriesToForget = 3
	// A conflict that holds nothing up is looked at this often. It is also RFC 5227's least time between defences.
	conflictInterval = 10 * time.Second
	// A node whose links have changed can answer before its Speaker lists them. So where nothing waits for the report
	// of a stranger, it comes this late.
	listingTime = 3 * time.Second
	// Each of a node's cards on a link may answer for its address. Many more MACs than that are forged, and must not
	// use up memory; the true ones are asked for again when they are next needed.
	macsPerAddress = 16
)

// conflict is a stranger that has answered for an address.
type conflict struct {
	view.Conflict
	// missed counts the queries that it has not answered since.
	missed int
	// reportAt is when Conflicts begins to list it.
	reportAt time.Time
}

// Conflicts lists the addresses for which a host outside the cluster answers.
func (m *Machine) Conflicts() []view.Conflict {
	var conflicts []view.Conflict
	for _, ip := range slices.SortedFunc(maps.Keys(m.conflicts), netip.Addr.Compare) {
		if c := m.conflicts[ip]; !m.now.Before(c.reportAt) {
			conflicts = append(conflicts, c.Conflict)
		}
	}
	return conflicts
}

// forgetSpeakersAmongStrangers is needed because a node's MAC can be heard before its Speaker is seen.
func (m *Machine) forgetSpeakersAmongStrangers() {
	maps.DeleteFunc(m.conflicts, func(_ netip.Addr, c conflict) bool { return m.nodeWith(c.MAC) != nil })
	for _, l := range m.links {
		maps.DeleteFunc(l.speakerless, func(mac view.MAC, _ string) bool {
			_, listed := m.monitor.NodeWith(mac)
			return listed
		})
	}
}

// hearStranger takes in a stranger's answer or announcement.
func (a *address) hearStranger(f frame.Frame) {
	if _, known := a.link.speakerless[f.MAC]; !known {
		a.link.askSpeakerlessNodes()
	}
	switch {
	case f.Kind == frame.Announcement && f.Dst != view.MAC{}:
		// Linux's proxy ARP replies so to an announcement. A host that has the address answers questions too.
	case f.Kind == frame.Answer && f.Asker.Is4() && a.link.has(f.Asker):
		// It answers questions that have a source, too. A host that has the address answers the others as well.
	case a.query.open():
		a.query.findings.stranger = f.MAC
	default:
		a.handle(strangerHeard{answer: f.Kind == frame.Answer})
	}
}

// takenByStranger notes the stranger that answered a query, or the lack of one, and reports whether the address must
// be left alone for now, and why.
func (in *situation) takenByStranger(found findings) (noted []action, why reason.Why, taken bool) {
	if node, ok := in.speakerlessMACs[found.stranger]; ok {
		// It is most likely MetalLB, which is being replaced and would never yield.
		return nil, causeSpeakerlessNode(node), true
	}
	c, known := in.conflict, in.hasConflict
	switch answered := found.stranger != (view.MAC{}) && !in.isListed(found.stranger); {
	case answered && (!known || c.MAC != found.stranger):
		c, known = conflict{Conflict: view.Conflict{Address: in.ip, MAC: found.stranger, Link: in.linkName}}, true
		if in.plan.Strangers == WarnOfStrangers {
			c.reportAt = in.now.Add(listingTime)
		}
	case answered:
		c.missed = 0
	default:
		c.missed++
	}
	if !known || c.missed >= queriesToForget || in.plan.Strangers == IgnoreStrangers {
		return []action{clearConflict{}}, reason.Why{}, false
	}
	return []action{noteConflict{c}}, causeAddressInUse(c.MAC), in.plan.Strangers == DeferToStrangers
}

func (in *situation) isListed(mac view.MAC) bool {
	_, listed := in.nodes.NodeWith(mac)
	return listed
}

// askSpeakerlessNodes asks for the addresses of the nodes that have no Speaker, to learn whether a stranger is one.
func (l *link) askSpeakerlessNodes() {
	m := l.m
	if m.now.Sub(l.speakerlessAskedAt) < time.Second {
		return
	}
	l.speakerlessAskedAt = m.now
	for _, addr := range slices.SortedFunc(maps.Keys(m.speakerless), netip.Addr.Compare) {
		if slices.ContainsFunc(l.Addresses, func(p netip.Prefix) bool { return p.Contains(addr) }) {
			l.send(l.HostQuestion(addr, view.MAC{}))
		}
	}
}

// noteSpeakerlessNode remembers the MAC in an answer about the address of a node that has no Speaker.
func (l *link) noteSpeakerlessNode(f frame.Frame) {
	if name, ok := l.m.speakerless[f.Address]; ok {
		if len(l.speakerless) >= macsPerAddress*len(l.m.speakerless) {
			clear(l.speakerless)
		}
		l.speakerless[f.MAC] = name
	}
}
