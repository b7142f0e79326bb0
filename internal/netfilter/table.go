// Package netfilter keeps the speaker's nftables rules, which do two things. They hand over TCP connections: the new
// owner of an address passes the packets of older connections to the node that has their NAT state. And they make an
// announced address answer like a host: to ping, and with a refusal on a closed port. It needs Linux and NET_ADMIN.
//
// The rules are fixed. All that changes is the elements of sets, and each has a timeout: so a speaker that restarts
// finds its state in the kernel, and one that never comes back leaves only empty tables.
package netfilter

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons for which a node has no hand-over.
const (
	NoNetAdmin reason.Reason = "NoNetAdmin"
	NoNftables reason.Reason = "NoNftables"
)

const (
	// checkInterval is the time between looks at whether someone has flushed the rules.
	checkInterval = time.Second
	// retryInterval is the time between tries on a kernel that refuses the rules. Each may run modprobe.
	retryInterval = 30 * time.Second
	// commitLimit bounds the wait for a hand-over's element. It takes about a millisecond, unless kube-proxy holds the
	// kernel's lock over a large transaction; then ending the outage matters more than the old connections.
	commitLimit = 100 * time.Millisecond
)

// Table is what a speaker wants in the kernel. Run writes it in the background; the other methods are for the
// speaker's one goroutine.
type Table struct {
	log       *slog.Logger
	kernel    kernel
	inherited []handover.Route
	// forbidden is true without the capability, which a process cannot gain later.
	forbidden bool
	wake      chan struct{}

	mu     sync.Mutex
	wanted map[group][]element
	// urgent and routine are the groups to write. Those of hand-overs are urgent, since announcements wait for them.
	urgent, routine map[group]struct{}
	// waiting are closed once the urgent groups are written.
	waiting []chan struct{}
	// complete is true once wanted has all that this speaker wants. From then on, prune has all else deleted.
	complete, prune bool
	failure         error
}

// Open installs the rules if it can, and says so once if it cannot. Speakers of different classes can share a node, so
// a class is part of the tables' name.
func Open(log *slog.Logger, class string) *Table {
	_, err := os.Stat("/proc/net/if_inet6")
	t := &Table{
		log: log, kernel: kernel{ruleset: newRuleset(strings.TrimSuffix("fairlead-"+class, "-"), err == nil)},
		wake:   make(chan struct{}, 1),
		wanted: map[group][]element{}, urgent: map[group]struct{}{}, routine: map[group]struct{}{},
	}
	t.setFailure(t.kernel.install())
	t.forbidden = errors.Is(t.failure, os.ErrPermission)
	for g, elements := range t.kernel.written {
		for _, e := range elements {
			if first, ok := netip.AddrFromSlice([]byte(e.value)); ok && g.kind == handOverGroup {
				route := handover.Route{Address: g.addr, First: first, Until: e.expires.Add(-expiryMargin)}
				t.inherited = append(t.inherited, route)
			}
		}
	}
	return t
}

// Inherited returns the hand-overs that an earlier speaker left in the kernel.
func (t *Table) Inherited() []handover.Route { return t.inherited }

// Unavailable says why the rules are not in force. It is nil if they are.
func (t *Table) Unavailable() *reason.Why {
	t.mu.Lock()
	defer t.mu.Unlock()
	return explain(t.failure)
}

func explain(failure error) *reason.Why {
	const effect = "so a move to this node breaks connections, and its addresses answer no ping"
	switch {
	case failure == nil:
		return nil
	case errors.Is(failure, os.ErrPermission):
		return &reason.Why{
			Reason: NoNetAdmin,
			Detail: "the speaker lacks the NET_ADMIN capability, " + effect,
			Fix:    "apply the current manifest, or set the chart's speaker.netAdmin to true",
		}
	}
	// The kernel gives an error for each message of a transaction, and the first is the cause.
	cause, _, _ := strings.Cut(failure.Error(), "\n")
	return &reason.Why{
		Reason: NoNftables,
		Detail: fmt.Sprintf("the kernel refuses the speaker's nftables rules (%s), %s", cause, effect),
		Fix: "use Linux 5.9 or later, " +
			"with the modules nft_ct, nft_nat, nft_reject_inet, nft_dup_ipv4 and nft_dup_ipv6",
	}
}

// SetAnnounced has an address answer ping, and refuse every port but these.
func (t *Table) SetAnnounced(addr netip.Addr, ports []view.Port) {
	t.set(group{announcedGroup, addr}, t.kernel.announcedElements(addr, ports))
}

// RemoveAnnounced undoes SetAnnounced.
func (t *Table) RemoveAnnounced(addr netip.Addr) { t.set(group{announcedGroup, addr}, nil) }

// SetSelf gives the addresses at which this node answers ping, at most one of each family.
func (t *Table) SetSelf(own []netip.Addr) { t.set(group{kind: selfGroup}, t.kernel.selfElements(own)) }

// HandOver carries out a change to the hand-overs. It waits, though not for long, until that is in the kernel.
func (t *Table) HandOver(routes []handover.Route, neighbours handover.Neighbours) {
	changed := t.set(group{kind: neighbourGroup}, t.kernel.neighbourElements(neighbours))
	for _, route := range routes {
		changed = t.set(group{handOverGroup, route.Address}, t.kernel.handOverElements(route)) || changed
	}
	if !changed || t.Unavailable() != nil {
		return
	}
	written := make(chan struct{})
	t.mu.Lock()
	t.waiting = append(t.waiting, written)
	t.mu.Unlock()
	t.signal()
	select {
	case <-written:
	case <-time.After(commitLimit):
		t.log.Debug("nftables is busy, so a hand-over starts late")
	}
}

// Prune deletes what an earlier speaker left, unless it has been set again since.
func (t *Table) Prune() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.complete, t.prune = true, true
	t.signal()
}

func (t *Table) set(g group, elements []element) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.forbidden || slices.Equal(t.wanted[g], elements) {
		return false
	}
	if t.wanted[g] = elements; len(elements) == 0 {
		delete(t.wanted, g)
	}
	if g.kind == handOverGroup || g.kind == neighbourGroup {
		t.urgent[g] = struct{}{}
	} else {
		t.routine[g] = struct{}{}
	}
	t.signal()
	return true
}

func (t *Table) signal() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}
