package netfilter

import (
	"errors"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
)

const (
	// elementsPerMessage keeps a list of elements within the 64 KiB of a netlink attribute.
	elementsPerMessage = 512
	// socketBuffer holds a transaction, or its acknowledgements. The default has no room for a Service with a few
	// thousand ports.
	socketBuffer = 4 << 20
)

// kernel is the connection to nftables, and what is known to be there. It is for one goroutine.
type kernel struct {
	*ruleset
	// conn is nil until install succeeds, and again after any failure.
	conn    *nftables.Conn
	written map[group][]element
}

// install writes the rules, and reads the elements that are there already, such as those of an earlier speaker.
func (k *kernel) install() (err error) {
	k.close()
	defer func() {
		if err != nil {
			k.close()
		}
	}()
	if err = k.writeRules(false); err != nil {
		// The tables may be those of another version, with other sets of the same names.
		if err = k.writeRules(true); err != nil {
			return err
		}
	}
	k.written = map[group][]element{}
	for _, set := range k.sets {
		found, err := k.conn.GetSetElements(set)
		if err != nil {
			return err
		}
		for _, f := range found {
			e := element{set: set, key: string(f.Key), value: string(f.Val), expires: time.Now().Add(f.Expires)}
			g := k.groupOf(e)
			k.written[g] = append(k.written[g], e)
		}
	}
	return nil
}

// writeRules replaces the rules in one transaction. It keeps the sets' elements unless it is to start afresh.
func (k *kernel) writeRules(afresh bool) (err error) {
	// A connection that has failed may still hold replies.
	k.close()
	// Closing a netfilter socket waits for the kernel, so this one lasts.
	k.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) error {
		return errors.Join(c.SetWriteBuffer(socketBuffer), c.SetReadBuffer(socketBuffer))
	}))
	if err != nil {
		return err
	}
	for _, table := range k.tables {
		if afresh {
			k.conn.DelTable(k.conn.AddTable(table))
		}
		k.conn.FlushTable(k.conn.AddTable(table))
	}
	for _, set := range k.sets {
		if err := k.conn.AddSet(set, nil); err != nil {
			return err
		}
	}
	for _, c := range k.chains {
		k.conn.AddChain(c.Chain)
	}
	for _, c := range k.chains {
		for _, rule := range c.rules {
			k.conn.AddRule(&nftables.Rule{Table: c.Table, Chain: c.Chain, Exprs: rule})
		}
	}
	return k.conn.Flush()
}

// intact reports whether each table still has its rules, judging by its prerouting chain.
func (k *kernel) intact() bool {
	return !slices.ContainsFunc(k.chains, func(c *chain) bool {
		if c.Name != "prerouting" {
			return false
		}
		rules, err := k.conn.GetRules(c.Table, c.Chain)
		return err != nil || len(rules) != len(c.rules)
	})
}

// age has the next write of each group renew all of its elements.
func (k *kernel) age() {
	for g, elements := range k.written {
		aged := slices.Clone(elements)
		for i := range aged {
			aged[i].aged = true
		}
		k.written[g] = aged
	}
}

// write gives some groups their elements in one transaction, and leaves alone those that stay as they are. Adding an
// element that exists would not renew it, so that is deleted first.
func (k *kernel) write(groups map[group][]element) error {
	deleted, added := map[*nftables.Set][]nftables.SetElement{}, map[*nftables.Set][]nftables.SetElement{}
	now := time.Now()
	for g, elements := range groups {
		for _, e := range without(k.written[g], elements) {
			deleted[e.set] = append(deleted[e.set], nftables.SetElement{Key: []byte(e.key)})
		}
		for _, e := range without(elements, k.written[g]) {
			fresh := nftables.SetElement{Key: []byte(e.key), Val: []byte(e.value), Timeout: e.timeout(now)}
			added[e.set] = append(added[e.set], fresh)
		}
		if k.written[g] = elements; len(elements) == 0 {
			delete(k.written, g)
		}
	}
	var err error
	for _, set := range k.sets {
		for chunk := range slices.Chunk(deleted[set], elementsPerMessage) {
			err = errors.Join(err, k.conn.SetDeleteElements(set, chunk))
		}
		for chunk := range slices.Chunk(added[set], elementsPerMessage) {
			err = errors.Join(err, k.conn.SetAddElements(set, chunk))
		}
	}
	if err == nil {
		err = k.conn.Flush()
	}
	if err != nil {
		k.close()
	}
	return err
}

func (k *kernel) close() {
	if k.conn != nil {
		_ = k.conn.CloseLasting() // nothing is pending that an error could concern
		k.conn = nil
	}
}
