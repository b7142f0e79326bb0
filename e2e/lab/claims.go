package lab

import (
	"maps"
	"net/netip"
	"sync"
	"time"
)

// Claim is what a host on the LAN was last told of an address.
type Claim struct {
	// Node is nil if the address was pointed at another host.
	Node *Node
	// Since is when the address was first pointed there.
	Since time.Time
}

// Claims follows the announcements of any number of addresses, as a client's cache would.
type Claims struct {
	mu     sync.Mutex
	claims map[netip.Addr]Claim
}

// FollowClaims listens until the story ends.
func (lan *LAN) FollowClaims() *Claims {
	l := lan.lab
	l.t.Helper()
	c := &Claims{claims: map[netip.Addr]Claim{}}
	t := lan.observer.host.tap(lan.observer.Interface, func(f Frame) {
		if f.Kind != Announcement {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if last, heard := c.claims[f.Address]; !heard || last.Node != l.nodeAt(f.At) {
			c.claims[f.Address] = Claim{l.nodeAt(f.At), f.Time}
		}
	})
	l.untilStoryEnds(t.close)
	return c
}

// Now returns the claims so far.
func (c *Claims) Now() map[netip.Addr]Claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.claims)
}

// Count returns the number of addresses whose last announcement did not point to a node, which may be nil.
func (c *Claims) Count(except *Node) (count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, claim := range c.claims {
		if claim.Node != except {
			count++
		}
	}
	return count
}

// Burst asks once for each address, as fast as frames can be sent, and returns the number of answers that came before
// a second's silence.
func (lan *LAN) Burst(addresses []netip.Addr) (answered int) {
	lan.lab.t.Helper()
	nic := lan.observer
	questions := make([][]byte, len(addresses))
	for i, addr := range addresses {
		questions[i] = nic.QuestionFrame(addr, MAC{})
	}
	answers := make(chan struct{}, len(addresses))
	t := nic.host.tap(nic.Interface, func(f Frame) {
		if f.Kind == Answer && f.To == nic.MAC && len(answers) < cap(answers) {
			answers <- struct{}{}
		}
	})
	defer t.close()
	for _, question := range questions {
		lan.lab.must(t.send(question))
	}
	for ; answered < len(addresses); answered++ {
		select {
		case <-answers:
		case <-time.After(time.Second):
			return answered
		}
	}
	return answered
}

// TimeAnswers asks for the addresses one at a time, with a pause before each, and returns how long each answer took.
// It leaves out those that never came.
func (lan *LAN) TimeAnswers(addresses []netip.Addr, pause time.Duration) (took []time.Duration) {
	lan.lab.t.Helper()
	nic := lan.observer
	answers := make(chan Frame, len(addresses))
	t := nic.host.tap(nic.Interface, func(f Frame) {
		if f.Kind == Answer && f.To == nic.MAC && len(answers) < cap(answers) {
			answers <- f
		}
	})
	defer t.close()
	for _, addr := range addresses {
		time.Sleep(pause)
		question, limit := nic.QuestionFrame(addr, MAC{}), time.After(silence)
		began := time.Now()
		lan.lab.must(t.send(question))
		for waiting := true; waiting; {
			select {
			case f := <-answers:
				if waiting = f.Address != addr || f.Time.Before(began); !waiting {
					took = append(took, f.Time.Sub(began))
				}
			case <-limit:
				waiting = false
			}
		}
	}
	return took
}

// askInterval is the pace of AwaitAnswer, and so the most by which it can read late.
const askInterval = 2 * time.Millisecond

// AwaitAnswer starts asking for an address. The function that it returns waits for the first answer, and says when that
// came.
func (lan *LAN) AwaitAnswer(addr netip.Addr) (wait func() time.Time) {
	l, nic := lan.lab, lan.observer
	l.t.Helper()
	first := make(chan time.Time, 1)
	t := nic.host.tap(nic.Interface, func(f Frame) {
		if f.Kind == Answer && f.Address == addr && len(first) == 0 {
			first <- f.Time
		}
	})
	go func() {
		// Sending fails once the tap is closed.
		for question := nic.QuestionFrame(addr, MAC{}); t.send(question) == nil; {
			time.Sleep(askInterval)
		}
	}()
	stop := l.untilStoryEnds(t.close)
	return func() (at time.Time) {
		l.t.Helper()
		defer stop()
		select {
		case at = <-first:
		case <-time.After(Patience):
			l.t.Fatalf("nothing answered for %s within %v", addr, Patience)
		}
		return at
	}
}
