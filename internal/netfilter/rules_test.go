package netfilter

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"github.com/mdlayher/netlink"
	"golang.org/x/net/bpf"
)

// The socket's filter stands in for a kernel that gives fewer replies than the library waits for, as one without
// nf_tables does to a batch.
func TestAKernelThatDoesNotReplyHoldsNothingUp(t *testing.T) {
	t.Parallel()
	const messageType, errorMessage = 4, 2
	for name, program := range map[string][]bpf.Instruction{
		"to anything": {bpf.RetConstant{}},
		"to a batch": {
			bpf.LoadAbsolute{Off: messageType, Size: 1}, bpf.JumpIf{Val: errorMessage, SkipFalse: 1},
			bpf.RetConstant{}, bpf.RetConstant{Val: 1 << 20},
		},
	} {
		t.Run(name, func(t *testing.T) {
			filter, err := bpf.Assemble(program)
			if err != nil {
				t.Fatal(err)
			}
			n := newBed(t, 1).nodes[0]
			r := n.rules()
			r.writer.limit = 20 * time.Millisecond
			r.writer.options = append(r.writer.options,
				nftables.WithSockOptions(func(socket *netlink.Conn) error { return socket.SetBPF(filter) }))
			n.start(r)
			n.announce()
			if why := n.HandOver().Off; why == nil || why.Reason != NoNftables {
				t.Errorf("hand-over is off for %v", why)
			}
			n.stop()
		})
	}
}

func TestATableThatTheKernelRefusesLeavesTheOthers(t *testing.T) {
	t.Parallel()
	for _, job := range []string{"hand-over", "ping", "refusing closed ports"} {
		t.Run(job, func(t *testing.T) {
			t.Parallel()
			b := newBed(t, 2)
			n, other := b.nodes[0], b.nodes[1]
			other.join(b.nodes)
			b.route(other)
			older := b.open("tcp", 1)
			// No kernel has this statement.
			refused := declareTables(n.rules())
			for _, table := range refused.tables {
				if table.job == job {
					table.chain("refused").add(clause{&expr.Target{Name: "NONE", Info: &xt.Unknown{0}}})
				}
			}
			n.startWith(func() *Table { refused.sync(t.Context()); return refused })
			n.know(b.nodes)
			n.announce()
			b.route(n)
			for _, addr := range serviceAddresses {
				if job != "ping" {
					b.wait("a reply to ping", func() error { return b.client.answersPing(addr) })
				}
				if job != "refusing closed ports" {
					b.wait("a refusal", func() error { return b.client.isRefused(addr) })
				}
			}
			if job == "hand-over" {
				b.waitOff(n, NoNftables)
			} else {
				b.waitProven(n)
				b.mustEcho(older)
			}
			if log := n.log.String(); strings.Count(log, "the kernel refuses") != 1 || !strings.Contains(log, job) {
				t.Errorf("the log is:\n%s", log)
			}
		})
	}
}

func TestFlushedTablesComeBack(t *testing.T) {
	b, n := announcing(t)
	n.nft("delete table inet fairlead\nflush table inet fairlead_ping")
	b.waitAnswersLikeAHost()
}

func TestASuccessorKeepsAllUntilItPrunes(t *testing.T) {
	b, n := announcing(t)
	n.stop()
	n.start(n.rules())
	b.waitAnswersLikeAHost()
	kept, dropped := serviceAddresses[0], serviceAddresses[1]
	n.SetAnnounced(kept, servicePorts)
	n.Prune()
	<-n.ping.flushed()
	b.wait("a reply to ping", func() error { return b.client.answersPing(kept) })
	if b.client.answersPing(dropped) == nil {
		t.Errorf("%s still answers", dropped)
	}
}

func TestATableOfAnotherVersionIsReplaced(t *testing.T) {
	t.Parallel()
	n := newBed(t, 1).nodes[0]
	n.nft("table inet fairlead { chain outdated { }; }\ntable inet fairlead_ping { set addresses4 { type mark; }; }")
	n.start(n.rules())
	if rules := n.nft("list ruleset"); strings.Contains(rules, "outdated") || strings.Contains(rules, "type mark") {
		t.Errorf("the rules are:\n%s", rules)
	}
}

func TestElementsAreRenewed(t *testing.T) {
	t.Parallel()
	n := newBed(t, 1).nodes[0]
	r := n.rules()
	p := newPing(r)
	defer r.close()
	left := func() time.Duration {
		r.sync(t.Context())
		found, err := p.read(p.addresses[ipv4])
		if len(found) != 1 {
			t.Fatal(errors.Join(errors.New("the address is not there"), err))
		}
		return found[0].Expires
	}
	addr := netip.MustParseAddr("10.77.9.1")
	p.answer(addr)
	left()
	n.nft("delete element inet fairlead_ping addresses4 { %s }\n"+
		"add element inet fairlead_ping addresses4 { %[1]s timeout 2m }", addr)
	if p.renew(time.Now()); left() > 2*time.Minute {
		t.Error("a fresh element was written again")
	}
	if p.renew(time.Now().Add(shortLifetime / 2)); left() <= 2*time.Minute {
		t.Error("an old element was not renewed")
	}
}

func TestRemoveLeavesNoTable(t *testing.T) {
	_, n := announcing(t)
	n.stop()
	if err := n.Remove(); err != nil {
		t.Fatal(err)
	}
	if tables := n.nft("list tables"); strings.Contains(tables, "fairlead") {
		t.Errorf("the tables are:\n%s", tables)
	}
}

// Linux before 6.5 refuses such a rule, and with it the whole table.
func TestNoRuleTestsAMapForAKey(t *testing.T) {
	t.Parallel()
	n := newBed(t, 1).nodes[0]
	n.start(n.rules())
	for _, table := range n.tables {
		for _, c := range table.chains {
			for _, e := range slices.Concat(c.rules...) {
				lookup, ok := e.(*expr.Lookup)
				if ok && !lookup.IsDestRegSet && slices.ContainsFunc(table.sets, func(set *nftables.Set) bool {
					return set.IsMap && set.Name == lookup.SetName
				}) {
					t.Errorf("chain %s of table %s tests the map %s", c.Name, table.Name, lookup.SetName)
				}
			}
		}
	}
}
