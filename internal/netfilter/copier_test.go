package netfilter

import (
	"strings"
	"testing"
)

// The last node has dup, so both kinds meet.
func TestHandOverWorksOnAKernelThatHasOnlyTEE(t *testing.T) {
	t.Parallel()
	b := newBed(t, 3)
	first, second, third := b.nodes[0], b.nodes[1], b.nodes[2]
	first.lacksDup, second.lacksDup = true, true
	for _, n := range b.nodes {
		n.join(b.nodes)
	}
	b.waitProven(b.nodes...)
	// The usual listing shows either as dup.
	if rules := second.run("", "nft", "--debug=netlink", "list", "ruleset"); strings.Contains(rules, "[ dup ") ||
		!strings.Contains(rules, "target name TEE") {
		t.Fatalf("the rules are:\n%s", rules)
	}
	b.route(third)
	oldest := b.open("tcp", 2)
	b.route(first)
	older, datagrams := b.open("tcp", 2), b.open("udp", 2)
	b.movePlanned(first, second)
	for range 3 {
		b.mustEcho(oldest)
		b.mustEcho(older)
		b.mustBeServedBy(first, datagrams, fragmented)
	}
	b.mustBeServedBy(second, b.open("udp", 2), 1)
	b.unplug(first)
	b.mustBeReset(older)
	b.mustEcho(oldest)
}
