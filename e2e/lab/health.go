package lab

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
)

// passTests has a node without kube-proxy translate the speakers' tests to the backend, and nothing else. The speakers
// would otherwise find that it has no rules, and no Service would be Ready.
func (n *Node) passTests() {
	l := n.lab
	l.t.Helper()
	if !l.options.noKubeProxy || l.options.stack.hasPods() {
		return
	}
	n.Nft(`table inet tests {
		chain in {
			type nat hook prerouting priority dstnat
			meta nfproto ipv4 tcp sequence & 0xffff0000 == %[1]d dnat ip to %[2]s:%[4]d
			meta nfproto ipv6 tcp sequence & 0xffff0000 == %[1]d dnat ip6 to [%[3]s]:%[4]d
		}
		chain out {
			type nat hook postrouting priority srcnat
			tcp sequence & 0xffff0000 == %[1]d ct status dnat masquerade
		}
	}`, health.TestMark<<16, l.Backend.IPv4, l.Backend.IPv6, httpPort)
}

// Connect opens new connections at once, spread over a Service's addresses. It returns how long each of those took that
// were accepted within the limit, in order.
func (h *Host) Connect(s *Service, count int, limit time.Duration) (took []time.Duration) {
	addresses, results := s.Addresses(), make(chan time.Duration, count)
	var tries sync.WaitGroup
	for i := range count {
		tries.Go(func() {
			began, server := time.Now(), netip.AddrPortFrom(addresses[i%len(addresses)], s.Port)
			// The caller counts those that fail.
			_ = h.Do(func() error {
				conn, err := net.DialTimeout("tcp", server.String(), limit)
				if err != nil {
					return err
				}
				results <- time.Since(began)
				return conn.Close()
			})
		})
	}
	tries.Wait()
	for len(results) > 0 {
		took = append(took, <-results)
	}
	return took
}

// MustConnect fails the story unless new connections get through on the kernel's own retries. Each retry draws a pod
// afresh, so by chance a few may draw a dead one every time; if retries stuck to their first pod, a third would.
func (h *Host) MustConnect(s *Service) {
	h.lab.t.Helper()
	const count, mostUnlucky, limit = 60, 9, 12 * time.Second
	took := h.Connect(s, count, limit)
	if len(took) < count-mostUnlucky {
		h.lab.t.Fatalf("%d of %d new connections to %s failed", count-len(took), count, s.Name)
	}
	h.lab.t.Logf("%d of %d new connections were accepted, the last after %v", len(took), count, slices.Max(took))
}

// Logf adds a line to the story's log.
func (l *Lab) Logf(format string, args ...any) {
	l.t.Helper()
	l.t.Logf(format, args...)
}
