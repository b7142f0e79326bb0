package netfilter

import (
	"context"
	"errors"
	"hash/crc32"
	"time"

	"github.com/florianl/go-nfqueue/v2"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"github.com/mdlayher/netlink"
)

// Rules have no timer. So a datagram waits for its answer in a queue of the kernel's, from which the speaker sends it
// through the rules again. The speaker sees nothing of it but its number.

const (
	// holdTime is ample for an answer from a kernel on the same LAN.
	holdTime = 100 * time.Millisecond
	// holdTurns is how often a datagram is held at most. That outlasts two lost messages, and no client's patience.
	holdTurns = 3
)

// holdDatagrams releases each held datagram after holdTime, until the context ends.
func (h *HandOver) holdDatagrams(ctx context.Context) {
	// Each class has its own queue, far from the small numbers that firewalls choose.
	number := uint16(crc32.ChecksumIEEE([]byte("fairlead"+h.rules.class))) | 1<<15
	ctx, cancel := context.WithCancel(ctx)
	queue, err := openQueue(ctx, number)
	if queue != nil {
		defer queue.Close()
	}
	defer cancel()
	var rule clause
	if err == nil {
		rule, err = h.holdingRule(number)
	}
	if err != nil && h.tables[0].unavailable() == nil {
		h.rules.log.Info("no datagram can be held, so if a node dies just after it has given up an address, some "+
			"new UDP flows lose their first; use a kernel with nfnetlink_queue and nft_queue", "error", err)
	}
	h.mu.Lock()
	h.holding = rule
	h.mu.Unlock()
	<-ctx.Done()
}

// openQueue may return a queue with an error. Closing it waits for the context to end.
func openQueue(ctx context.Context, number uint16) (*nfqueue.Nfqueue, error) {
	queue, err := nfqueue.Open(&nfqueue.Config{
		NfQueue: number, MaxQueueLen: searchBurst + searchRate,
		Copymode: nfqueue.NfQnlCopyMeta, Flags: nfqueue.NfQaCfgFlagGSO,
	})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(queue.SetOption(netlink.NoENOBUFS, true), queue.Con.SetReadBuffer(copiesBuffer)); err != nil {
		return queue, err
	}
	release := func(datagram nfqueue.Attribute) int {
		// A batch has all earlier datagrams too, so they keep their order. It fails only once the queue is closed.
		time.AfterFunc(holdTime, func() { _ = queue.SetVerdictBatch(*datagram.PacketID, nfqueue.NfRepeat) })
		return 0
	}
	// The kernel calls it an error when a batch finds the queue empty.
	return queue, queue.RegisterWithErrorFunc(ctx, release, func(error) int { return 0 })
}

// holdingRule prefers the statement of nftables. Some kernels have only the target of iptables.
func (h *HandOver) holdingRule(number uint16) (rule clause, err error) {
	info := xt.Unknown(binaryutil.NativeEndian.PutUint16(number))
	for _, enqueue := range []expr.Any{&expr.Queue{Num: number}, &expr.Target{Name: "NFQUEUE", Info: &info}} {
		rule = clause{enqueue}
		if err = h.tables[0].try(rule); err == nil {
			return rule, nil
		}
	}
	return nil, err
}
