package netfilter

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"

	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
)

// A node that missed the end of a connection keeps its entry for a day, and the client may use the same ports again
// through another node. Conntrack calls the new connection's packets invalid if their numbers are ahead of the entry's.
// If they are behind, it calls them established, and the only sign is that they do not renew the entry's timeout.

// renewalSlack is two ticks of the slowest kernel clock.
const renewalSlack = 20 * time.Millisecond

// tcpTimeouts name all that conntrack gives a TCP entry, the commonest first.
var tcpTimeouts = []string{
	"unacknowledged", "established", "max_retrans", "syn_sent", "syn_recv",
	"fin_wait", "close_wait", "last_ack", "time_wait", "close",
}

// doubtEntries has the rules for a packet that has not renewed its entry. That may also be a late packet of the entry's
// own connection, so it is served here as well, until another node claims the flow.
func (t *handOverTable) doubtEntries() {
	h := t.header
	c := t.chain("doubted")
	c.add(h.ttlIs(ttlAsk-1), drop)
	c.add(notOpening(), t.isAsking(), h.hashAddresses(), goTo("ask-too"))

	c = t.chain("ask-too")
	c.add(flowIn(t.homed), goTo("segment"))
	c.add(flowNotIn(t.asked), addFlow(t.asked), jump("search-too"))
	c.add(clearHash)

	c = t.chain("search-too")
	c.add(overSearchRate(), back)
	c.add(notResetting(), label(ttlDoubt), t.copier.to(h.loopback()))
	c.add(label(ttlAsk), jump(t.toAsked.Name))
}

const (
	// halfway is half of TCP's range of numbers. Of two that are so far apart, one is ahead of any other.
	halfway = 1 << 31
	// maxInFlight is more than a server sends ahead of its client's acknowledgements.
	maxInFlight = 1 << 24
)

// checks returns packets that tell whether an entry is another connection's than that of some headers, which must be
// known before a reset. If it is the same connection's, all acknowledge more than the server has sent, and conntrack
// calls them invalid. Otherwise both numbers of one are behind the entry's, which Linux lets pass since 6.1.
func checks(headers []byte) (packets [][]byte) {
	for _, sequence := range []uint32{0, halfway} {
		for _, acknowledgement := range []uint32{maxInFlight, halfway - 1} {
			packets = append(packets, segment.BareACK(segment.Advanced(headers, sequence, acknowledgement), ttlCheck))
		}
	}
	return packets
}

// followTimeouts tells the rules what a renewed entry looks like. kube-proxy changes the timeouts as it starts.
func (h *HandOver) followTimeouts() {
	timeouts := readTimeouts()
	if slices.Equal(timeouts, h.timeouts) {
		return
	}
	h.timeouts = timeouts
	var rules []clause
	for _, timeout := range timeouts {
		rules = append(rules, slices.Concat(expiresWithin(timeout-renewalSlack, timeout+renewalSlack), back))
	}
	if len(rules) > 0 {
		rules = append(rules, goTo("doubted"))
	}
	for _, t := range h.tables {
		t.putRules(t.checkEntry, rules)
	}
}

// readTimeouts returns the distinct timeouts, or none unless it can read them all.
func readTimeouts() (timeouts []time.Duration) {
	for _, name := range tcpTimeouts {
		text, _ := os.ReadFile("/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_" + name) // nothing is no number
		seconds, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			return nil
		}
		if timeout := time.Duration(seconds) * time.Second; !slices.Contains(timeouts, timeout) {
			timeouts = append(timeouts, timeout)
		}
	}
	return timeouts
}

func expiresWithin(least, most time.Duration) clause {
	millis := func(d time.Duration) []byte { return binaryutil.BigEndian.PutUint32(uint32(d.Milliseconds())) }
	return clause{
		&expr.Ct{Key: expr.CtKeyEXPIRATION, Register: register},
		&expr.Byteorder{SourceRegister: register, DestRegister: register, Op: expr.ByteorderHton, Len: 4, Size: 4},
		compare(expr.CmpOpGte, millis(least)...), compare(expr.CmpOpLte, millis(most)...),
	}
}
