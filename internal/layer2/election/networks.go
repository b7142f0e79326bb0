package election

import (
	"slices"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// An address is elected on one link. Its owner answers and announces on the plan's further links too, and so does a
// stand-in, with one MAC on each network.

// furtherAnswers returns, by link, the MACs with which this node answers besides on the address's own link.
func (a *address) furtherAnswers() map[string]view.MAC {
	owner := a.m.monitor.Self()
	if s, ok := a.state.(standingIn); ok {
		owner = s.owner.Node
	} else if !a.owned() {
		return nil
	}
	names := a.plan.FurtherLinks[owner.Name]
	if len(names) == 0 {
		return nil
	}
	answers, used := map[string]view.MAC{}, []*link{a.link}
	for _, name := range names {
		ownerLink, exists := owner.Link(name)
		if l := a.m.linkFacing(ownerLink); exists && l != nil && !slices.ContainsFunc(used, l.onNetworkOf) {
			answers[l.Name], used = ownerLink.MAC, append(used, l)
		}
	}
	return answers
}

func (l *link) onNetworkOf(other *link) bool {
	return l == other || slices.Contains(l.hears, other.MAC) || slices.Contains(other.hears, l.MAC)
}

// hearOwnFrame notes that two of this node's links are on one network, which only the wire shows if they have no
// addresses. A frame with the link's own MAC shows nothing: it is from a switch's cache, or was reflected.
func (l *link) hearOwnFrame(f frame.Frame) {
	if f.Src != l.MAC && !slices.Contains(l.hears, f.Src) {
		l.hears = append(l.hears, f.Src)
		l.m.backlog.all = true
	}
}

// announceFurther repeats an announcement on the further links.
func (a *address) announceFurther(f frame.Frame) {
	for _, l := range a.m.links {
		if mac, answers := a.published.Further[l.Name]; answers {
			f.MAC = mac
			l.send(f)
		}
	}
}
