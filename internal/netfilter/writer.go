package netfilter

import (
	"errors"
	"slices"
	"time"

	"github.com/google/nftables"
)

// elementsPerMessage keeps a list of elements within the 64 KiB of a netlink attribute.
const elementsPerMessage = 512

// kernelState is what the kernel is known to have of a table. It belongs to Run.
type kernelState struct {
	installed bool
	retryAt   time.Time
	written   map[group]writtenGroup
	// inherited has the keys of the elements that were there at the install, and have not been written since.
	inherited map[setKey]bool
}

type writtenGroup struct {
	elements []element
	at       time.Time
}

type setKey struct {
	set *nftables.Set
	key string
}

// transaction is some of what a table has pending.
type transaction struct {
	groups map[group][]element
	chains map[*chain][]clause
	prune  bool
}

// step makes the table's next transaction, and reports whether there was one.
func (t *table) step(c *connection) (busy bool) {
	if !t.installed && !t.tryInstall(c) {
		return false
	}
	next, ok := t.nextTransaction()
	if !ok {
		return false
	}
	if t.write(c, next) == nil {
		return true
	}
	// Someone may have changed the table since the last check, so the second try starts by reading it.
	err := t.install(c)
	for ok && err == nil {
		if next, ok = t.nextTransaction(); ok {
			err = t.write(c, next)
		}
	}
	t.setFailure(err)
	return false
}

func (t *table) tryInstall(c *connection) bool {
	t.owner.mu.Lock()
	due := !t.forbidden() && !time.Now().Before(t.retryAt)
	if !due {
		t.release()
	}
	t.owner.mu.Unlock()
	if due {
		t.setFailure(t.install(c))
	}
	return t.installed
}

func (t *table) setFailure(err error) {
	t.owner.mu.Lock()
	defer t.owner.mu.Unlock()
	// Tables of several families may share a job, which is named once.
	named := slices.ContainsFunc(t.owner.tables, func(o *table) bool { return o.job == t.job && o.failure != nil })
	switch why := t.explain(err); {
	case err != nil && !named:
		t.owner.log.Info(t.job+" is off: "+why.Message(), "reason", why.Reason)
	case err == nil && t.failure != nil:
		t.owner.log.Info("the kernel now takes the rules for "+t.job, "table", t.Name)
	}
	if t.failure, t.installed = err, err == nil; err != nil {
		t.retryAt = time.Now().Add(retryInterval)
		t.release()
	}
}

func (t *table) release() {
	for _, done := range t.flushes {
		close(done)
	}
	t.flushes, t.busy = nil, false
}

// install writes the fixed rules, reads the elements that are there already, and has all that is wanted written again.
func (t *table) install(c *connection) error {
	if t.hasOtherChains(c) || t.declare(c, false) != nil {
		// The table may be that of another version, with other sets of the same names.
		if err := t.declare(c, true); err != nil {
			return err
		}
	}
	t.written, t.inherited = map[group]writtenGroup{}, map[setKey]bool{}
	for _, set := range t.sets {
		if set.Dynamic {
			continue
		}
		err := c.do(func(nft *nftables.Conn) error {
			found, err := nft.GetSetElements(set)
			for _, e := range found {
				t.inherited[setKey{set, string(e.Key)}] = true
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	t.owner.mu.Lock()
	defer t.owner.mu.Unlock()
	for g := range t.wanted {
		t.enqueue(g)
	}
	for _, c := range t.chains {
		c.pending = c.given
	}
	return nil
}

// hasOtherChains reports whether the kernel has the table with a chain that this version lacks.
func (t *table) hasOtherChains(c *connection) (found bool) {
	_ = c.do(func(nft *nftables.Conn) error { // declare meets the same error, and reports it
		all, err := nft.ListChainsOfTableFamily(t.Family)
		found = slices.ContainsFunc(all, func(other *nftables.Chain) bool {
			return other.Table.Name == t.Name &&
				!slices.ContainsFunc(t.chains, func(own *chain) bool { return own.Name == other.Name })
		})
		return err
	})
	return found
}

// declare replaces the fixed rules in one transaction. It keeps all else unless it is to start afresh.
func (t *table) declare(c *connection, afresh bool) error {
	return c.commit(func(b *batch) error {
		if afresh {
			b.DelTable(b.AddTable(t.Table))
		}
		b.AddTable(t.Table)
		for _, set := range t.sets {
			if err := b.AddSet(set, nil); err != nil {
				return err
			}
		}
		for _, c := range t.chains {
			b.AddChain(c.Chain)
		}
		for _, c := range t.chains {
			if !c.variable {
				replaceRules(b, c, c.rules)
			}
		}
		return nil
	})
}

func replaceRules(b *batch, c *chain, rules []clause) {
	b.FlushChain(c.Chain)
	for _, rule := range rules {
		b.AddRule(&nftables.Rule{Table: c.Table, Chain: c.Chain, Exprs: rule})
	}
}

// intact reports whether the table still has its rules, judging by its first hook.
func (t *table) intact(c *connection) bool {
	hook := t.chains[slices.IndexFunc(t.chains, func(c *chain) bool { return c.Hooknum != nil })]
	var rules []*nftables.Rule
	err := c.do(func(nft *nftables.Conn) (err error) {
		rules, err = nft.GetRules(t.Table, hook.Chain)
		return err
	})
	return err == nil && len(rules) == len(hook.rules)
}

// renew has the groups written again that have used up a third of their lifetime, so that one renewal may fail.
func (t *table) renew(now time.Time) {
	t.owner.mu.Lock()
	defer t.owner.mu.Unlock()
	for g, w := range t.written {
		if slices.ContainsFunc(w.elements, func(e element) bool { return now.Sub(w.at) > e.lifetime/3 }) {
			t.enqueue(g)
		}
	}
}

// nextTransaction takes little, so that the other tables never wait long.
func (t *table) nextTransaction() (next transaction, ok bool) {
	t.owner.mu.Lock()
	defer t.owner.mu.Unlock()
	next = transaction{groups: map[group][]element{}, chains: map[*chain][]clause{}}
	for size := 0; size < elementsPerMessage && len(t.queue) > 0; t.queue = t.queue[1:] {
		g := t.queue[0]
		delete(t.queued, g)
		next.groups[g] = t.wanted[g]
		size += 1 + len(t.wanted[g])
	}
	for _, c := range t.chains {
		if c.pending {
			next.chains[c], c.pending = c.rules, false
		}
	}
	next.prune = len(next.groups) == 0 && t.owner.complete && len(t.inherited) > 0
	if ok = len(next.groups) > 0 || len(next.chains) > 0 || next.prune; !ok {
		t.release()
	}
	return next, ok
}

// write makes a transaction. Adding an element that exists would not renew it, so that is deleted first.
func (t *table) write(c *connection, next transaction) error {
	deleted, added := map[*nftables.Set][]nftables.SetElement{}, map[*nftables.Set][]nftables.SetElement{}
	remove := func(k setKey) {
		deleted[k.set] = append(deleted[k.set], nftables.SetElement{Key: []byte(k.key)})
		delete(t.inherited, k)
	}
	for g, elements := range next.groups {
		for _, e := range t.written[g].elements {
			remove(setKey{e.set, e.key})
		}
		for _, e := range elements {
			if k := (setKey{e.set, e.key}); t.inherited[k] {
				remove(k)
			}
			fresh := nftables.SetElement{Key: []byte(e.key), Val: []byte(e.value), Timeout: e.lifetime}
			added[e.set] = append(added[e.set], fresh)
		}
		if t.written[g] = (writtenGroup{elements, time.Now()}); len(elements) == 0 {
			delete(t.written, g)
		}
	}
	if next.prune {
		for k := range t.inherited {
			remove(k)
		}
	}
	return c.commit(func(b *batch) (err error) {
		for _, set := range t.sets {
			for chunk := range slices.Chunk(deleted[set], elementsPerMessage) {
				err = errors.Join(err, b.SetDeleteElements(set, chunk))
			}
			for chunk := range slices.Chunk(added[set], elementsPerMessage) {
				err = errors.Join(err, b.SetAddElements(set, chunk))
			}
		}
		for c, rules := range next.chains {
			replaceRules(b, c, rules)
		}
		return err
	})
}
