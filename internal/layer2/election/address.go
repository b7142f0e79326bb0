package election

import (
	"maps"
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
)

// address is all that this node knows of one address. It tells its state what has happened, and carries out the actions
// that the state returns.
type address struct {
	m    *Machine
	ip   netip.Addr
	plan Plan
	// link is where this node answers or listens, and tier is its own among the candidates, or noTier.
	link *link
	tier int

	state state
	// Actions start and stop these two senders, which run on their own timers.
	query     query
	announcer announcer
	backoff   backoff
	// recordWentAt says, for each node that had a record of the address and has none now, since when.
	recordWentAt map[string]time.Time

	// interest is what the monitor has been told of the address, on the link monitoredOn.
	interest    liveness.Interest
	monitoredOn *link
	// steadyOn is the link among whose steady announcements it has a place.
	steadyOn *link
	// published is its line in the table of answers.
	published Entry
	// due is its next deadline, and timer its place in the Machine's timers.
	due   time.Time
	timer int

	settled, inBacklog bool
}

func (a *address) compare(b *address) int { return a.ip.Compare(b.ip) }

// owned reports whether this node answers for the address with its own MAC.
func (a *address) owned() bool { return a.state.name().owns() }

// owner returns the other node that this one believes to own the address, or nil.
func (a *address) owner() *liveness.Peer {
	if s, follows := a.state.(interface{ knownOwner() *liveness.Peer }); follows {
		return s.knownOwner()
	}
	return nil
}

// chooseLink sets this node's tier, and returns its link. A node that is no candidate listens where the candidates are.
func (a *address) chooseLink() *link {
	m := a.m
	if c, ok := a.plan.candidate(m.options.Node); ok && m.link(c.Link) != nil {
		a.tier = c.Tier
		return m.link(c.Link)
	}
	a.tier = noTier
	if a.owned() && m.link(a.link.Name) == a.link {
		return a.link
	}
	for _, c := range a.plan.Candidates {
		if n := m.monitor.Node(c.Node); n != nil && n != m.monitor.Self() {
			if v, ok := n.Link(c.Link); ok && m.linkFacing(v) != nil {
				return m.linkFacing(v)
			}
		}
	}
	return nil
}

// handle is the one place where an address's state changes. Nothing that it calls calls it: a state that needs more
// done returns the next event.
func (a *address) handle(e event) {
	for e != nil {
		e = a.followLink(e)
		from, in := a.state, a.situation()
		out := transition(from, in, e)
		for _, act := range out.actions {
			a.apply(act)
		}
		if a.state, e = out.state, out.then; a.state.name() != from.name() {
			change := Transition{Address: a.ip, From: from.name(), To: a.state.name()}
			a.m.actions.Transitions = append(a.m.actions.Transitions, change)
		}
	}
	a.publish()
	a.schedule()
}

// followLink puts the address on the link where it now belongs. If that is another, the event becomes linkChanged.
func (a *address) followLink(e event) event {
	switch e.(type) {
	case withdrawn:
		a.link = nil
		return linkChanged{why: causeWithdrawn}
	case review:
		if was, l := a.link, a.chooseLink(); l != was {
			a.link = l
			return linkChanged{why: causeLinkChanged(was, a.tier != noTier)}
		}
	}
	return e
}

// monitor tells the monitor which peers the address depends on.
func (a *address) monitor(interest liveness.Interest) {
	interest.Address = a.ip
	if interest == a.interest && a.link == a.monitoredOn {
		return
	}
	if a.monitoredOn != nil {
		a.monitoredOn.Remove(a.interest)
	}
	if a.interest, a.monitoredOn = interest, a.link; a.link != nil {
		a.link.Add(interest)
	}
}

// settle notes that this node has found out what it can about who has the address.
func (a *address) settle() {
	if !a.settled {
		a.settled = true
		a.m.unsettled--
	}
}

// publish brings the address's line in the table of answers up to date.
func (a *address) publish() {
	entry := Entry{Address: a.ip, Further: a.furtherAnswers()}
	if a.link != nil {
		entry.Link = a.link.Name
	}
	if s, ok := a.state.(standingIn); ok {
		entry.MAC = s.owner.MAC
	} else if a.owned() {
		entry.MAC = a.link.MAC
	}
	sameFurther := maps.Equal(entry.Further, a.published.Further)
	if !sameFurther && a.published.MAC == entry.MAC {
		// The clients on a network that has just been added may remember another node.
		a.announcer.hasten(a.m.now)
	}
	if !sameFurther || entry.Link != a.published.Link || entry.MAC != a.published.MAC {
		a.published = entry
		a.m.actions.Entries = append(a.m.actions.Entries, entry)
	}
}
