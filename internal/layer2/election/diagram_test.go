package election_test

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

const diagramPage = "../../../docs/internals/election.md"

// arrow is one of the diagram's, with the states at each end: a box stands for all the states in it.
type arrow struct {
	text     string
	from, to []election.State
}

func (a arrow) covers(transition [2]election.State) bool {
	return slices.Contains(a.from, transition[0]) && slices.Contains(a.to, transition[1])
}

func readDiagram(t *testing.T) []arrow {
	page, err := os.ReadFile(diagramPage)
	if err != nil {
		t.Fatal(err)
	}
	boxes := map[string][]election.State{}
	for _, box := range regexp.MustCompile(`subgraph (\w+)\n(.*)\n`).FindAllStringSubmatch(string(page), -1) {
		for _, name := range regexp.MustCompile(`\w+`).FindAllString(box[2], -1) {
			boxes[box[1]] = append(boxes[box[1]], election.State(name))
		}
	}
	states := func(name string) []election.State {
		return append([]election.State{election.State(name)}, boxes[name]...)
	}
	var arrows []arrow
	for _, line := range regexp.MustCompile(`(\w+) -->\|.*\| (\w+)`).FindAllStringSubmatch(string(page), -1) {
		arrows = append(arrows, arrow{text: line[0], from: states(line[1]), to: states(line[2])})
	}
	return arrows
}

func TestDiagramShowsTheTransitionsThatHappen(t *testing.T) {
	t.Parallel()
	seen := map[[2]election.State]bool{}
	for seed := range uint64(24) {
		s := settled(t, seed, 2+int(seed%2), 3)
		s.inflict(everyFault, s.nodes, 10*time.Second, 20*time.Second)
		// The only endpoint fails its readiness probe for a moment.
		for _, tier := range []int{noCandidate, 0} {
			s.api.setTiers(s.vips[0], func(*simNode) int { return tier })
			s.run(time.Second)
		}
		maps.Copy(seen, s.transitions)
	}
	arrows := readDiagram(t)
	for transition := range seen {
		if !slices.ContainsFunc(arrows, func(a arrow) bool { return a.covers(transition) }) {
			t.Errorf("%s does not draw %s --> %s", diagramPage, transition[0], transition[1])
		}
	}
	for _, a := range arrows {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(seen)), a.covers) {
			t.Errorf("%s draws %s, which never happened", diagramPage, a.text)
		}
	}
}
