package lab

import (
	"fmt"
	"net/netip"
	"slices"
	"time"
)

const (
	// silence is how long a question must go unanswered to count as unanswered.
	silence = 400 * time.Millisecond
	// stragglers is how long after the first answer a second answerer is listened for.
	stragglers = 40 * time.Millisecond

	// On a busy machine one answer can come late, so one unanswered question proves nothing. Keeps fails after 2 s of
	// silence, and WaitSilence is satisfied after 0.8 s.
	questionsForKeeps, questionsForSilence = 5, 2
)

// Ask sends one ARP request or neighbour solicitation from a host that does nothing else, and returns the answers.
func (lan *LAN) Ask(addr netip.Addr) []Frame {
	lan.lab.t.Helper()
	return lan.observer.Ask(addr)
}

// Ask sends one question from this interface, and returns an answer from each host that gave one.
func (n *NIC) Ask(addr netip.Addr) (answers []Frame) {
	l := n.lan.lab
	l.t.Helper()
	answered := make(chan struct{})
	t := n.host.tap(n.Interface, func(f Frame) {
		repeated := slices.ContainsFunc(answers, func(a Frame) bool { return a.From == f.From })
		if f.Kind == Answer && f.Address == addr && f.To == n.MAC && !repeated {
			if answers = append(answers, f); len(answers) == 1 {
				close(answered)
			}
		}
	})
	defer t.close()
	l.must(t.send(n.QuestionFrame(addr, MAC{})))
	select {
	case <-answered:
		time.Sleep(stragglers)
	case <-time.After(silence):
	}
	t.close()
	return answers
}

// Answerers asks once, on the address's LAN, and returns the nodes that the answers point to. An answer that points
// elsewhere gives a nil node.
func (l *Lab) Answerers(addr netip.Addr) (nodes []*Node) {
	l.t.Helper()
	for _, answer := range l.lanOf(addr).Ask(addr) {
		if node := l.nodeAt(answer.At); !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (l *Lab) nodeAt(mac MAC) *Node {
	for _, node := range l.Nodes {
		if slices.ContainsFunc(node.NICs, func(nic *NIC) bool { return nic.MAC == mac }) {
			return node
		}
	}
	return nil
}

// Owner waits until the answers for all of a Service's addresses point to one node, and returns it.
func (l *Lab) Owner(s *Service) *Node {
	l.t.Helper()
	return l.WaitOwner(s, l.Nodes...)
}

// WaitOwner is Owner, but waits until that node is one of these.
func (l *Lab) WaitOwner(s *Service, wanted ...*Node) (owner *Node) {
	l.t.Helper()
	l.Wait(fmt.Sprintf("one of %v alone to answer for Service %s", wanted, s.Name), func() error {
		owner = nil
		for _, addr := range s.Addresses() {
			nodes := l.Answerers(addr)
			if len(nodes) != 1 || !slices.Contains(wanted, nodes[0]) || owner != nil && owner != nodes[0] {
				return fmt.Errorf("the answers for %s point to %v", addr, nodes)
			}
			owner = nodes[0]
		}
		return nil
	})
	return owner
}

// Keeps fails the story if, during the period, an answer for one of a Service's addresses points anywhere but to the
// owner, or if an address goes unanswered for more than a moment.
func (l *Lab) Keeps(period time.Duration, s *Service, owner *Node) {
	l.t.Helper()
	addresses := s.Addresses()
	l.Holds(period, owner.Name+" to keep Service "+s.Name, func() error {
		for _, addr := range addresses {
			if nodes := l.askUpTo(questionsForKeeps, addr); !slices.Equal(nodes, []*Node{owner}) {
				return fmt.Errorf("the answers for %s point to %v", addr, nodes)
			}
		}
		return nil
	})
}

// askUpTo is Answerers, but repeats a question that gets no answer.
func (l *Lab) askUpTo(questions int, addr netip.Addr) (nodes []*Node) {
	l.t.Helper()
	for ; questions > 0 && len(nodes) == 0; questions-- {
		nodes = l.Answerers(addr)
	}
	return nodes
}

// WaitSilence waits until nothing answers for the addresses.
func (l *Lab) WaitSilence(addresses ...netip.Addr) {
	l.t.Helper()
	for _, addr := range addresses {
		l.Wait("nothing to answer for "+addr.String(), func() error {
			if nodes := l.askUpTo(questionsForSilence, addr); len(nodes) > 0 {
				return fmt.Errorf("the answers point to %v", nodes)
			}
			return nil
		})
	}
}
