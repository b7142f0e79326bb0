package election_test

import (
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

const diagramPage = "../../../docs/internals/election.md"

// readDiagram returns the transitions that are drawn. An arrow may have several states at each end, joined by "&".
func readDiagram(t *testing.T) map[[2]election.State]bool {
	page, err := os.ReadFile(diagramPage)
	if err != nil {
		t.Fatal(err)
	}
	drawn := map[[2]election.State]bool{}
	for _, arrow := range regexp.MustCompile(`(?m)^ +(.+) -->\|.*\| (.+)$`).FindAllStringSubmatch(string(page), -1) {
		for from := range strings.SplitSeq(arrow[1], " & ") {
			for to := range strings.SplitSeq(arrow[2], " & ") {
				drawn[[2]election.State{election.State(from), election.State(to)}] = true
			}
		}
	}
	return drawn
}

// rareTransitions stages what chance seldom brings about.
func rareTransitions(t *testing.T, seed uint64) map[[2]election.State]bool {
	s := settled(t, seed, 3, int(seed%5))
	vip := s.addAddress(election.DeferToStrangers)
	s.run(5 * time.Second)
	owner := s.owner(vip)
	switch seed % 3 {
	case 0:
		// A host turns out to have a new address, and the owner asks after a stall, or in due course.
		s.strangers[vip] = printerMAC
		s.after(time.Duration(seed%2)*2*time.Second, stall.inflict(owner))
	case 1:
		// A watcher asks after a stall, before it learns that the owner's speaker has stopped.
		s.after(2*time.Second, stall.inflict(s.without(owner)[0]))
		upgrade.inflict(owner)
	default:
		// The owner goes while a better node waits for another, which has stalled.
		stall.inflict(s.without(owner)[s.rng.IntN(2)])
		s.api.setTiers(vip, func(n *simNode) int { return map[bool]int{true: 1}[n == owner] })
		s.run(2 * apiStep)
		[]fault{powerCut, upgrade}[seed/2%2].inflict(owner)
	}
	s.run(35 * time.Second)
	return s.transitions
}

func randomTransitions(t *testing.T, seed uint64) map[[2]election.State]bool {
	s := settled(t, seed, 2+int(seed%3), 3)
	// Withdrawals and the loss of all candidates strike often, so as to meet each state.
	for at := s.upTo(time.Second); at < 30*time.Second; at += 3*time.Second + s.upTo(4*time.Second) {
		vip, length := s.vips[1+s.rng.IntN(2)], s.upTo(3*time.Second)
		if s.rng.IntN(2) == 0 {
			s.after(at, func() { s.api.setTiers(vip, func(*simNode) int { return noCandidate }) })
			s.after(at+length, func() { s.api.setTiers(vip, func(*simNode) int { return 0 }) })
		}
		if s.rng.IntN(2) == 0 {
			s.after(at+length/3, func() { s.after(length/3, s.api.withdraw(vip)) })
		}
	}
	s.inflict(everyFault, s.nodes, 10*time.Second, 20*time.Second)
	return s.transitions
}

// Every transition that happens must be drawn, and every one that is drawn must happen.
func TestDiagramShowsTheTransitionsThatHappen(t *testing.T) {
	t.Parallel()
	const fewestSeeds, mostSeeds = 40, 1000
	drawn, seen := readDiagram(t), map[[2]election.State]bool{}
	for seed := uint64(0); seed < fewestSeeds || (seed < mostSeeds && len(seen) < len(drawn)); seed++ {
		maps.Copy(seen, randomTransitions(t, seed))
		maps.Copy(seen, rareTransitions(t, seed))
	}
	for transition := range seen {
		if !drawn[transition] {
			t.Errorf("%s does not draw %s --> %s", diagramPage, transition[0], transition[1])
		}
	}
	for transition := range drawn {
		if !seen[transition] {
			t.Errorf("%s draws %s --> %s, which never happened", diagramPage, transition[0], transition[1])
		}
	}
}
