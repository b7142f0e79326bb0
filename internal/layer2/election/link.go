package election

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/budget"
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// link is one of this node's own links: the monitor's view of it, and what the election adds.
type link struct {
	*liveness.Link
	m      *Machine
	budget *budget.Budget
	// answers bounds those that all speakers' queries together draw from the owners on this link.
	answers *budget.Budget
	pacer   pacer
	steady  steadyQueue
	// hears are the MACs of this node's other links that are on the same network.
	hears []view.MAC
	// speakerless holds the names of the nodes that have no Speaker, by the MACs that they were heard to have.
	speakerless        map[view.MAC]string
	speakerlessAskedAt time.Time
}

// updateLinks brings the links into line with the monitor's.
func (m *Machine) updateLinks() {
	var links []*link
	for _, monitored := range m.monitor.Links() {
		l := m.link(monitored.Name)
		if l == nil {
			l = &link{
				Link: monitored, m: m, budget: m.budgetOf(monitored.Name), pacer: newPacer(m.options.Rate),
				answers: budget.New(m.options.Rate - unsharedFrames), speakerless: map[view.MAC]string{},
			}
		}
		if l.NoCarrier {
			// It may be plugged in elsewhere next.
			l.hears = nil
		}
		links = append(links, l)
	}
	m.links = links
	maps.DeleteFunc(m.budgets, func(name string, _ *budget.Budget) bool { return m.link(name) == nil })
}

func (m *Machine) budgetOf(link string) *budget.Budget {
	if m.budgets[link] == nil {
		m.budgets[link] = budget.New(m.options.Rate)
	}
	return m.budgets[link]
}

// has reports whether an address is the link's own.
func (l *link) has(addr netip.Addr) bool {
	return slices.ContainsFunc(l.Addresses, func(p netip.Prefix) bool { return p.Addr() == addr })
}

func (m *Machine) link(name string) *link {
	return m.findLink(func(l *link) bool { return l.Name == name })
}

// linkFacing finds this node's link to the network of another node's link, or nil.
func (m *Machine) linkFacing(other view.Link) *link {
	if l := m.findLink(func(l *link) bool { return l.SharesSubnet(other) }); l != nil {
		return l
	}
	return m.link(other.Name)
}

func (m *Machine) findLink(matches func(*link) bool) *link {
	if i := slices.IndexFunc(m.links, matches); i >= 0 {
		return m.links[i]
	}
	return nil
}
