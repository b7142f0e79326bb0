package election

import "github.com/fairlead-lb/fairlead/internal/view"

// Some switches and hypervisors answer ARP from a cache, long after the host has gone. So while a stranger keeps a new
// address from being announced, the queries go in turn to everyone, to the stranger's MAC, and with an echo to a MAC
// that nobody has. A host answers the echo, or else its own MAC and not the other. A cache does neither.

// A stranger that answers as no host would in this many cycles of the three queries, about 5 s, is only an entry in a cache.
const cyclesToDismiss = 3

// nobody is a locally administered unicast MAC that no host is expected to have.
var nobody = view.MAC{0x02, 0xfa, 0x1e, 0xad, 0x00, 0x00}

// cacheCheck is what the queries have shown of one stranger.
type cacheCheck struct {
	// lastAsked is whom the last query asked, and answeredOwnMAC whether it answered the last one to its MAC.
	lastAsked      view.MAC
	answeredOwnMAC bool
	// silentCycles counts the cycles in a row in which it did not answer as a host would.
	silentCycles int
}

func (c cacheCheck) onlyCached() bool { return c.silentCycles >= cyclesToDismiss }

// whomToAsk returns the MAC to which the next query goes, or zero for everyone.
func (a *address) whomToAsk() view.MAC {
	switch c, known := a.m.conflicts[a.ip]; {
	case !known || a.plan.Strangers != DeferToStrangers || a.owned() || c.cache.onlyCached():
	case c.cache.lastAsked == view.MAC{}:
		return c.MAC
	case c.cache.lastAsked != nobody:
		return nobody
	}
	return view.MAC{}
}

func (c *cacheCheck) note(found findings) {
	answered := found.stranger != view.MAC{}
	switch c.lastAsked = found.asked; {
	case found.asked == view.MAC{}:
	case found.asked != nobody:
		c.answeredOwnMAC = answered
	case found.echoed || (c.answeredOwnMAC && !answered):
		c.silentCycles = 0
	default:
		c.silentCycles++
	}
}
