// Package netfilter keeps Fairlead's nftables rules on a node. It needs Linux and NET_ADMIN.
//
// Each job, such as answering ping or handing connections over, has a table of its own, which is written in
// transactions of its own: a kernel that lacks what one table needs still gets the others.
//
// What changes is the elements of sets, and each has a timeout. So a process that restarts finds its state in the
// kernel, and one that never comes back leaves rules that soon match nothing.
package netfilter

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/internal/wake"
)

const (
	// checkInterval is the time between looks at whether someone has flushed the rules.
	checkInterval = time.Second
	// retryInterval is the time between tries of a table that the kernel refuses. Each may run modprobe.
	retryInterval = 30 * time.Second
	// renewInterval is the time between looks for elements that have used up a third of their lifetime.
	renewInterval = time.Minute
)

// Rules are the tables that one process wants in the kernel. Run writes them in the background.
type Rules struct {
	log    *slog.Logger
	class  string
	tables []*table
	wake   wake.Signal
	// copiers are tried in this order.
	copiers []copier
	// writer belongs to Run. A long transaction there holds up no reader.
	writer connection

	readerMu sync.Mutex
	reader   connection

	// mu guards complete, and what each table wants.
	mu sync.Mutex
	// complete is true once all that this process wants has been put.
	complete bool
}

// New returns Rules with no table yet. Speakers of different classes can share a node, so a class ends the tables'
// names.
func New(log *slog.Logger, class string) *Rules {
	return &Rules{log: log, class: class, wake: wake.New(), copiers: []copier{dup, tee}}
}

// headers returns the families that the kernel has.
func headers() []header {
	if _, err := os.Stat("/proc/net/if_inet6"); err != nil {
		return []header{ipv4}
	}
	return []header{ipv4, ipv6}
}

// Prune deletes what an earlier process left, unless it has been put again since.
func (r *Rules) Prune() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.complete = true
	for _, t := range r.tables {
		t.busy = true
	}
	r.wake.Send()
}

// Run keeps the kernel as it is wanted until the context ends. It leaves all in place, for the next process.
func (r *Rules) Run(ctx context.Context) {
	defer r.close()
	check, renew := time.NewTicker(checkInterval), time.NewTicker(renewInterval)
	defer check.Stop()
	defer renew.Stop()
	var checked generation
	for {
		r.sync(ctx)
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case now := <-renew.C:
			for _, t := range r.tables {
				t.renew(now)
			}
		case <-check.C:
			checked = r.check(checked)
		}
	}
}

// sync writes all that is pending. The tables take turns, so that none waits long for another.
func (r *Rules) sync(ctx context.Context) {
	for busy := true; busy && ctx.Err() == nil; {
		busy = false
		for _, t := range r.tables {
			busy = t.step(&r.writer) || busy
		}
	}
}

// check has the tables that someone has removed or flushed installed again, unless nftables is as at the last check.
func (r *Rules) check(last generation) generation {
	now, err := r.writer.generation()
	if err != nil || now == last {
		return last
	}
	for _, t := range r.tables {
		if t.installed && !t.intact(&r.writer) {
			r.log.Warn("nftables rules were removed or changed; restoring them", "table", t.Name)
			t.installed = false
		}
	}
	return now
}

// Remove deletes the tables, after Run has returned, for a process that will have no successor.
func (r *Rules) Remove() error {
	defer r.close()
	return r.writer.commit(func(batch *batch) error {
		for _, t := range r.tables {
			batch.DelTable(batch.AddTable(t.Table))
		}
		return nil
	})
}

func (r *Rules) close() {
	r.writer.close()
	r.readerMu.Lock()
	defer r.readerMu.Unlock()
	r.reader.close()
}
