package netfilter

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/google/nftables"

	"github.com/fairlead-lb/fairlead/internal/layer2/filter"
	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// answerTime is how long a test's answers may take. While datagrams are offered, one test follows another, so it
	// is also how soon a former owner's death is noticed.
	answerTime = 100 * time.Millisecond
	// entryLimit ends the wait for a test that something has dropped before it met the rules.
	entryLimit = 5 * time.Second
	// discardPort is one that no Service is likely to have.
	discardPort = 9
	// macInKey and portInKey are the lengths of a MAC and a port in a set's key.
	macInKey, portInKey = 8, 4
)

// probe is one network's test: a reset from a made-up client, which no node without the rules replies to. It goes to a
// Service's own address and port, so that it meets all that a client's packet would.
type probe struct {
	network handover.Network
	target  netip.AddrPort
	// id is its source port. If it follows a failure, a twin with the next goes to discardPort, to tell the cause.
	id       uint16
	withTwin bool
	// prompt has the MACs that answered it within answerTime.
	prompt []view.MAC
}

// test proves the ways to the other nodes, again and again.
func (h *HandOver) test(ctx context.Context) {
	lo, err := openLoopback(0, filter.Filter{})
	if err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.noSocket = err
		return
	}
	defer lo.Close()
	id, failed, last := uint16(rand.Uint32()), map[netip.Prefix]bool{}, map[netip.Prefix]probe{}
	for pause := time.Hour; ; {
		select {
		case <-ctx.Done():
			return
		case <-h.testNow:
		case <-time.After(pause):
		}
		h.followTimeouts()
		probes := h.plan(failed)
		h.Await()
		h.sendNotices(lo)
		for i := range probes {
			id += 2
			probes[i].id = id
			h.send(lo, probes[i])
		}
		time.Sleep(answerTime)
		results := make([]handover.Result, len(probes))
		for i, p := range probes {
			subnet := p.network.Subnet
			t := h.tableOf(p.target.Addr())
			if results[i] = t.resultOf(&p, last[subnet]); !results[i].Left && len(p.network.Hops) > 0 {
				t.awaitEntry(ctx, p)
				results[i] = t.resultOf(&p, last[subnet])
			}
			failed[subnet], last[subnet] = len(results[i].Answers) == 0, p
		}
		if pause = h.conclude(probes, results); h.readNotices() {
			pause = min(pause, noticeTime)
		}
	}
}

// plan picks each network's target. The Service addresses take turns, but one that has failed stays.
func (h *HandOver) plan(failed map[netip.Prefix]bool) (probes []probe) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := make([]netip.Addr, len(h.all))
	for addr, kept := range h.kept {
		i := handover.NetworkOf(h.all, addr)
		if i < 0 || !kept.until.IsZero() {
			continue
		}
		subnet := h.all[i].Subnet
		if !next[i].IsValid() || h.compareTargets(addr, next[i], h.tested[subnet], failed[subnet]) < 0 {
			next[i] = addr
		}
	}
	clear(h.tested)
	for i, n := range h.all {
		if next[i].IsValid() {
			h.tested[n.Subnet] = next[i]
		}
		if t := h.tableOf(n.Own); t != nil && t.unavailable() == nil {
			// With no Service, a node without the rules sends the test back here, and not to its gateway.
			target := netip.AddrPortFrom(cmp.Or(next[i], n.Own), cmp.Or(h.kept[next[i]].tcpPort, discardPort))
			probes = append(probes, probe{network: n, target: target, withTwin: failed[n.Subnet]})
		}
	}
	return probes
}

// compareTargets puts first the addresses with a TCP port, and of those, the ones that follow the last.
func (h *HandOver) compareTargets(a, b, last netip.Addr, stay bool) int {
	rank := func(addr netip.Addr) (rank int) {
		if h.kept[addr].tcpPort == 0 {
			rank += 2
		}
		if addr.Less(last) || (addr == last && !stay) {
			rank++
		}
		return rank
	}
	return cmp.Or(rank(a)-rank(b), a.Compare(b))
}

func (h *HandOver) send(lo loopback, p probe) {
	tester := h.tableOf(p.target.Addr()).tester
	s := segment.Segment{
		From: netip.AddrPortFrom(tester, p.id), To: p.target, Flags: segment.RST, HopLimit: ttlAskAgain,
	}
	err := lo.inject(s.Packet())
	if p.withTwin {
		s.From, s.To = netip.AddrPortFrom(tester, p.id+1), netip.AddrPortFrom(p.target.Addr(), discardPort)
		err = errors.Join(err, lo.inject(s.Packet()))
	}
	if err != nil {
		h.rules.log.Debug("could not send a test of hand-over", "error", err)
	}
}

// resultOf counts the late answers to the probe before too, for a slow network. It takes a set that cannot be read for
// empty: the table has then been removed.
func (t *handOverTable) resultOf(p *probe, before probe) (result handover.Result) {
	answered, _ := t.read(t.testsAnswered)
	for _, e := range answered {
		mac, id := view.MAC(e.Key), binary.BigEndian.Uint16(e.Key[macInKey:])
		// A test that comes back with another destination has been translated before it met the rules.
		destination, _ := netip.AddrFromSlice(e.Key[macInKey+portInKey:])
		switch {
		case id == p.id && destination == p.target.Addr():
			p.prompt, result.Answers = append(p.prompt, mac), append(result.Answers, mac)
		case id == before.id && destination == before.target.Addr() && !slices.Contains(before.prompt, mac):
			result.Answers = append(result.Answers, mac)
		case id == p.id+1:
			result.ClosedPortAnswered = true
		}
	}
	result.Left = len(result.Answers) > 0 || t.hasNoted(t.testsSent, p.id)
	return result
}

// awaitEntry waits until a test has met the rules. A busy kernel may put that off, which is no firewall's doing.
func (t *handOverTable) awaitEntry(ctx context.Context, p probe) {
	for end := time.Now().Add(entryLimit); ctx.Err() == nil && time.Now().Before(end); time.Sleep(answerTime) {
		if t.unavailable() != nil || t.hasNoted(t.testsEntered, p.id) {
			return
		}
	}
}

func (t *handOverTable) hasNoted(tests *nftables.Set, id uint16) bool {
	found, _ := t.read(tests)
	return slices.ContainsFunc(found, func(e nftables.SetElement) bool { return binary.BigEndian.Uint16(e.Key) == id })
}

// conclude acts on a round of tests, and returns the time until the next.
func (h *HandOver) conclude(probes []probe, results []handover.Result) time.Duration {
	handed := h.handed()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tracker == nil {
		return time.Hour
	}
	now := time.Now()
	for i, p := range probes {
		h.tracker.Record(now, p.network, results[i])
	}
	if h.tracker.CutOff() {
		h.inTouchSince = time.Time{}
	} else if h.inTouchSince.IsZero() {
		h.inTouchSince = now
	}
	if asked := h.tracker.Asked(); !reflect.DeepEqual(h.asked, asked) {
		h.asked = asked
		for _, t := range h.tables {
			t.putRules(t.toAsked, t.perHop(asked, t.copyRules))
		}
	}
	h.judge()
	h.putNodes()
	h.expire(now)

	byNode := map[string][]netip.Addr{}
	for mac, addresses := range handed {
		if node := h.tracker.NodeOf(mac); node != "" {
			byNode[node] = append(byNode[node], addresses...)
		}
	}
	h.status.InProgress = nil
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		addresses := slices.Compact(slices.SortedFunc(slices.Values(byNode[node]), netip.Addr.Compare))
		h.status.InProgress = append(h.status.InProgress, handover.Progress{From: node, Addresses: addresses})
	}
	if len(h.offers) > 0 {
		return 0
	}
	return h.tracker.Pause()
}

// handed returns the addresses for whose flows each MAC has lately answered.
func (h *HandOver) handed() map[view.MAC][]netip.Addr {
	handed := map[view.MAC][]netip.Addr{}
	for _, t := range h.tables {
		found, _ := t.read(t.handed) // a table that cannot be read hands nothing over
		for _, e := range found {
			addr, _ := netip.AddrFromSlice(e.Key[macInKey:])
			handed[view.MAC(e.Key)] = append(handed[view.MAC(e.Key)], addr)
		}
	}
	return handed
}

func (h *HandOver) judge() {
	was := h.status.Off
	h.status.Off, h.status.Unreached = h.tracker.Judge(slices.SortedFunc(maps.Values(h.tested), netip.Addr.Compare))
	isFault := func(off *reason.Why) bool { return off != nil && off.Reason != handover.HandOverUntested }
	switch off := h.status.Off; {
	case isFault(off) && (was == nil || was.Reason != off.Reason):
		h.rules.log.Info("hand-over is off: "+off.Message(), "reason", off.Reason)
	case off == nil && isFault(was):
		h.rules.log.Info("hand-over is on again")
	}
}
