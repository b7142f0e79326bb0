package netfilter

import (
	"context"
	"time"
)

// Run keeps the kernel as it is wanted until the context ends. It leaves all in place, for the next speaker.
func (t *Table) Run(ctx context.Context) {
	if t.forbidden {
		return
	}
	defer t.kernel.close()
	check, renew := time.NewTicker(checkInterval), time.NewTicker(renewInterval)
	defer check.Stop()
	defer renew.Stop()
	var retryAt time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.wake:
		case <-renew.C:
			t.rewriteAll()
		case <-check.C:
			if t.kernel.conn != nil && !t.kernel.intact() {
				t.log.Warn("the speaker's nftables rules were removed or changed; restoring them")
				t.kernel.close()
			}
		}
		if time.Now().Before(retryAt) {
			continue
		}
		err := t.sync()
		if err != nil {
			// Someone may have changed the tables since the last check. The second try starts by reading them.
			err = t.sync()
		}
		if t.setFailure(err); err != nil {
			retryAt = time.Now().Add(retryInterval)
		}
	}
}

// sync writes all that is pending.
func (t *Table) sync() error {
	if t.kernel.conn == nil {
		if err := t.kernel.install(); err != nil {
			return err
		}
		t.rewriteAll()
	}
	for {
		groups := t.nextTransaction()
		if len(groups) == 0 {
			return nil
		}
		if err := t.kernel.write(groups); err != nil {
			return err
		}
	}
}

// rewriteAll has every group written again, and so renewed, or deleted if it is not wanted.
func (t *Table) rewriteAll() {
	t.kernel.age()
	t.mu.Lock()
	defer t.mu.Unlock()
	for g := range t.wanted {
		t.routine[g] = struct{}{}
	}
	t.prune = t.complete
}

// nextTransaction takes the next groups to write, urgent ones first. It takes few, so that those never wait long.
func (t *Table) nextTransaction() map[group][]element {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.prune {
		t.prune = false
		for g := range t.kernel.written {
			if t.wanted[g] == nil {
				t.routine[g] = struct{}{}
			}
		}
	}
	pending := t.urgent
	if len(pending) == 0 {
		pending = t.routine
		for _, written := range t.waiting {
			close(written)
		}
		t.waiting = nil
	}
	groups, size := map[group][]element{}, 0
	for g := range pending {
		delete(pending, g)
		groups[g] = t.wanted[g]
		if size += 1 + len(groups[g]); size >= elementsPerMessage {
			break
		}
	}
	return groups
}

func (t *Table) setFailure(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch why := explain(err); {
	case err != nil && t.failure == nil:
		t.log.Info("hand-over is off: "+why.Message(), "reason", why.Reason)
	case err == nil && t.failure != nil:
		t.log.Info("hand-over is on again")
	}
	t.failure = err
}
