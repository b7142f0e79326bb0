package netfilter

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The reasons for which a table is not in the kernel.
const (
	NoNetAdmin reason.Reason = "NoNetAdmin"
	NoNftables reason.Reason = "NoNftables"
)

const (
	// shortLifetime is for elements that must soon stop acting once their process has gone: after an uninstall,
	// another host may be given an address.
	shortLifetime = 10 * time.Minute
	// commitLimit bounds await. A transaction takes about a millisecond, unless kube-proxy holds the kernel's lock over
	// a large one; then ending an outage matters more.
	commitLimit = 100 * time.Millisecond
)

// purpose says what a table is for.
type purpose struct {
	// suffix follows "fairlead" in the table's name, and job names it in the log.
	suffix, job string
	// loss says what the user lacks without it, and modules what it needs of the kernel.
	loss, modules string
}

// table is one job's nftables table. Its sets and chains are declared before Run; its other methods are for any
// goroutine.
type table struct {
	*nftables.Table
	purpose
	owner  *Rules
	sets   []*nftables.Set
	chains []*chain

	// The owner's mutex guards these. queue has the groups to write, oldest first, and queued the same.
	wanted map[group][]element
	queue  []group
	queued map[group]bool
	// busy is true from a put until nothing is pending, when the flushes are closed.
	busy    bool
	flushes []chan struct{}
	failure error

	kernelState
}

type chain struct {
	*nftables.Chain
	rules []clause
	// variable is true if putRules gives it its rules. Until then it keeps those of an earlier process.
	variable bool
	// given is true once putRules has been called, and pending until those rules are written.
	given, pending bool
}

// add appends a rule.
func (c *chain) add(clauses ...clause) { c.rules = append(c.rules, slices.Concat(clauses...)) }

// element is one element of a set or a map. Its key and its value are raw bytes.
type element struct {
	set        *nftables.Set
	key, value string
	// lifetime is how long it outlasts its process: at least shortLifetime.
	lifetime time.Duration
}

// group names elements that are written together, so that no packet meets half a change. No two groups may have an
// element in common.
type group struct {
	name string
	// addr is invalid unless there is such a group for each address.
	addr netip.Addr
}

func raw(addr netip.Addr) string { return string(addr.AsSlice()) }

func (r *Rules) newTable(family nftables.TableFamily, p purpose) *table {
	name := strings.TrimSuffix("fairlead"+p.suffix+"-"+r.class, "-")
	t := &table{
		Table: &nftables.Table{Name: name, Family: family}, purpose: p, owner: r,
		wanted: map[group][]element{}, queued: map[group]bool{},
	}
	r.tables = append(r.tables, t)
	return t
}

// set declares a set or a map. The elements of one that is Dynamic are left to the rules.
func (t *table) set(set *nftables.Set) *nftables.Set {
	// With an ID of its own the library draws none from its global counter.
	set.Table, set.HasTimeout, set.ID = t.Table, true, uint32(len(t.sets)+1)
	t.sets = append(t.sets, set)
	return set
}

func (t *table) chain(name string) *chain {
	c := &chain{Chain: &nftables.Chain{Table: t.Table, Name: name}}
	t.chains = append(t.chains, c)
	return c
}

func (t *table) variableChain(name string) *chain {
	c := t.chain(name)
	c.variable = true
	return c
}

func (t *table) hook(
	name string, kind nftables.ChainType, at *nftables.ChainHook, priority nftables.ChainPriority,
) *chain {
	c := t.chain(name)
	c.Type, c.Hooknum, c.Priority = kind, at, &priority
	return c
}

// put gives a group its elements, or with none, deletes it. It reports whether that is a change.
func (t *table) put(g group, elements []element) (changed bool) {
	t.owner.mu.Lock()
	defer t.owner.mu.Unlock()
	if t.forbidden() || slices.Equal(t.wanted[g], elements) {
		return false
	}
	if t.wanted[g] = elements; len(elements) == 0 {
		delete(t.wanted, g)
	}
	t.enqueue(g)
	t.busy = true
	t.owner.wake.Send()
	return true
}

func (t *table) enqueue(g group) {
	if !t.queued[g] {
		t.queue, t.queued[g] = append(t.queue, g), true
	}
}

// putRules replaces the rules of a variable chain.
func (t *table) putRules(c *chain, rules []clause) {
	t.owner.mu.Lock()
	defer t.owner.mu.Unlock()
	c.rules, c.given, c.pending, t.busy = rules, true, true, true
	t.owner.wake.Send()
}

// flushed returns a channel that is closed once all that has been put is in the kernel, or has been refused.
func (t *table) flushed() <-chan struct{} {
	t.owner.mu.Lock()
	defer t.owner.mu.Unlock()
	done := make(chan struct{})
	if t.busy {
		t.flushes = append(t.flushes, done)
	} else {
		close(done)
	}
	return done
}

// await waits for flushed, though not for long.
func (t *table) await() {
	select {
	case <-t.flushed():
	case <-time.After(commitLimit):
		t.owner.log.Debug("nftables is busy, so a change takes effect late", "table", t.Name)
	}
}

// read returns the elements that a set has in the kernel now.
func (t *table) read(set *nftables.Set) (elements []nftables.SetElement, err error) {
	t.owner.mu.Lock()
	err = t.failure
	t.owner.mu.Unlock()
	if err != nil {
		return nil, err
	}
	t.owner.readerMu.Lock()
	defer t.owner.readerMu.Unlock()
	err = t.owner.reader.do(func(nft *nftables.Conn) (err error) {
		elements, err = nft.GetSetElements(set)
		return err
	})
	return elements, err
}

// try returns the kernel's objection to a rule, if it has any. It leaves nothing behind.
func (t *table) try(rule clause) error {
	t.owner.readerMu.Lock()
	defer t.owner.readerMu.Unlock()
	return t.owner.reader.commit(func(b *batch) error {
		trial := b.AddTable(&nftables.Table{Name: t.Name + "_trial", Family: t.Family})
		c := b.AddChain(&nftables.Chain{Table: trial, Name: "in"})
		b.AddRule(&nftables.Rule{Table: trial, Chain: c, Exprs: rule})
		b.DelTable(trial)
		return nil
	})
}

// forbidden is true without the capability, which a process cannot gain later.
func (t *table) forbidden() bool { return errors.Is(t.failure, os.ErrPermission) }

// unavailable says why the kernel has refused the table. It is nil if it has not.
func (t *table) unavailable() *reason.Why {
	t.owner.mu.Lock()
	defer t.owner.mu.Unlock()
	return t.explain(t.failure)
}

func (p purpose) explain(failure error) *reason.Why {
	switch {
	case failure == nil:
		return nil
	case errors.Is(failure, os.ErrPermission):
		return &reason.Why{
			Reason: NoNetAdmin,
			Detail: "the speaker lacks the NET_ADMIN capability, so " + p.loss,
			Fix:    "apply the current manifest, or set the chart's speaker.netAdmin to true",
		}
	}
	// The kernel gives an error for each message of a transaction, and the first is the cause.
	cause, _, _ := strings.Cut(failure.Error(), "\n")
	return &reason.Why{
		Reason: NoNftables,
		Detail: fmt.Sprintf("the kernel refuses the nftables rules for %s (%s), so %s", p.job, cause, p.loss),
		Fix: "use Linux 5.9 or later, with the modules nf_tables, " + p.modules +
			"; where the kernel cannot be chosen, do without: nothing else depends on it",
	}
}
