package netfilter

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/fairlead-lb/fairlead/internal/layer2/filter"
	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
)

const (
	// resetDelay is the time from asking every node for a connection to resetting it, if none answers. A node that
	// stalls for less keeps its connections. A client is to be told within 3 s of its next packet, and if that is lost
	// in a failover, the search begins with a retransmission up to 0.45 s later.
	resetDelay  = 2400 * time.Millisecond
	questionGap = resetDelay / 12
	// headersLength holds an IPv6 and a TCP header.
	headersLength = 60
	// copiesBuffer holds the copies of a burst of searches.
	copiesBuffer = 4 << 20
)

// step is one thing that follows a search, after a delay from the step before.
type step struct {
	delay time.Duration
	ttl   byte
	// spare is true for a question that is left out while there are many searches.
	spare bool
}

// steps ask twelve times, since with 20% loss a third of the questions go unanswered. The rules skip each once a node
// has answered. They have no timer of their own, and a client's retransmissions are too far apart to stand in for one.
var (
	spareQuestions = slices.Repeat([]step{{questionGap, ttlAskAgain, true}}, 5)
	steps          = slices.Concat(
		spareQuestions, []step{{delay: questionGap, ttl: ttlAskAgain}},
		spareQuestions, []step{{delay: questionGap - answerTime, ttl: ttlAskAgain}},
		[]step{{ttl: ttlCheck}, {delay: answerTime, ttl: ttlReset}},
	)
)

// unclaimed is the headers of a packet that waits for a step. It is doubted if conntrack may have an entry for it.
type unclaimed struct {
	headers []byte
	doubted bool
	due     time.Time
}

// packets returns those of the step with a TTL.
func (u unclaimed) packets(ttl byte) [][]byte {
	switch {
	case ttl == ttlCheck && u.doubted:
		return checks(u.headers)
	case ttl == ttlCheck:
		return nil
	case ttl == ttlReset && u.doubted:
		// One of the two is ahead of the entry, and so invalid.
		return [][]byte{segment.BareACK(u.headers, ttl), segment.BareACK(segment.Advanced(u.headers, halfway, 0), ttl)}
	}
	return [][]byte{segment.BareACK(u.headers, ttl)}
}

// resetUnclaimed takes one family's searches through the steps. The rules' rate limit bounds the queues.
func (h *HandOver) resetUnclaimed(ctx context.Context, family header) {
	etherType := map[header]int{ipv4: unix.ETH_P_IP, ipv6: unix.ETH_P_IPV6}[family]
	ttl := bpf.LoadAbsolute{Off: family.ttlAt, Size: 1}
	lo, err := openLoopback(etherType, filter.Filter{Length: headersLength, Conditions: []filter.Condition{
		filter.Require(bpf.JumpGreaterOrEqual, ttlCopy-1, ttl), filter.Require(bpf.JumpLessOrEqual, ttlDoubt-1, ttl),
	}})
	if err != nil {
		return // test meets the same error, and reports it
	}
	defer context.AfterFunc(ctx, func() { lo.Close() })()
	lo.enlargeBuffer()
	queues, spare := make([][]unclaimed, len(steps)), rate.NewLimiter(searchRate, searchRate)
	for ctx.Err() == nil {
		headers := make([]byte, headersLength)
		err := lo.SetReadDeadline(h.takeSteps(lo, queues, spare))
		if err == nil {
			_, _, err = lo.ReadFrom(headers)
		}
		switch {
		case err == nil && len(queues[0]) < searchBurst+searchRate && segment.BareACK(headers, 0) != nil:
			if len(queues[0]) == 0 {
				h.testNow.Send() // so that the nodes which are asked again are those that answer now
			}
			doubted := headers[family.ttlAt] == ttlDoubt-1
			queues[0] = append(queues[0], unclaimed{headers, doubted, time.Now().Add(steps[0].delay)})
		case err != nil && ctx.Err() == nil && !errors.Is(err, os.ErrDeadlineExceeded):
			h.rules.log.Debug("could not read from the loopback device", "error", err)
			time.Sleep(answerTime)
		}
	}
}

// takeSteps takes those that are due, and returns when the next is. That is zero if there is none.
func (h *HandOver) takeSteps(lo loopback, queues [][]unclaimed, spare *rate.Limiter) (next time.Time) {
	for i, step := range steps {
		for ; len(queues[i]) > 0 && !time.Now().Before(queues[i][0].due); queues[i] = queues[i][1:] {
			if step.ttl == ttlReset && !h.mayReset() {
				continue
			}
			u := queues[i][0]
			if !step.spare || spare.Allow() {
				for _, ack := range u.packets(step.ttl) {
					_ = lo.inject(ack) // the client's next packet starts another search
				}
			}
			if i+1 < len(steps) {
				u.due = time.Now().Add(steps[i+1].delay)
				queues[i+1] = append(queues[i+1], u)
			}
		}
		if len(queues[i]) > 0 && (next.IsZero() || queues[i][0].due.Before(next)) {
			next = queues[i][0].due
		}
	}
	return next
}

// mayReset reports whether this node's questions have been able to reach the others since a search began. A node
// that lives behind a partition may be the one with the answer.
func (h *HandOver) mayReset() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.inTouchSince.IsZero() && time.Since(h.inTouchSince) >= resetDelay &&
		!slices.ContainsFunc(h.partitioned, h.tracker.FellSilent)
}

// loopback is a packet socket on the loopback device, by which packets pass between the speaker and the rules.
type loopback struct{ *packet.Conn }

func openLoopback(etherType int, wanted filter.Filter) (loopback, error) {
	conn, err := wanted.Listen(&net.Interface{Index: loopbackIndex, Name: "lo"}, packet.Datagram, etherType)
	return loopback{conn}, err
}

// enlargeBuffer may fail: a copy that is lost then delays a reset until the client's next packet.
func (lo loopback) enlargeBuffer() {
	if raw, err := lo.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, copiesBuffer)
		})
	}
}

// inject has an IP packet enter this node as if it came from outside. It never waits: the device has no queue.
func (lo loopback) inject(ip []byte) (err error) {
	etherType := [2]byte{unix.ETH_P_IP >> 8, unix.ETH_P_IP & 0xff}
	if ip[0]>>4 == 6 {
		etherType = [2]byte{unix.ETH_P_IPV6 >> 8, unix.ETH_P_IPV6 & 0xff}
	}
	to := &unix.SockaddrLinklayer{Protocol: binary.NativeEndian.Uint16(etherType[:]), Ifindex: loopbackIndex, Halen: 6}
	raw, err := lo.SyscallConn()
	if err != nil {
		return err
	}
	failure := raw.Control(func(fd uintptr) { err = unix.Sendto(int(fd), ip, 0, to) })
	return errors.Join(failure, err)
}
