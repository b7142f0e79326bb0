package lab

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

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

// MustConnect fails the story unless all of 60 new connections get through on the kernel's own retries.
//
// Each retry draws a pod afresh. By default Linux makes only eight tries in 12 s, and where half of the pods are dead,
// one connection in 256 draws a dead one every time. So the host tries once a second, which leaves nothing to chance:
// a connection that still fails is stuck to its pod. That setting needs Linux 6.5.
func (h *Host) MustConnect(s *Service) {
	h.lab.t.Helper()
	const count, tries = 60, 30
	h.Sysctl("net.ipv4.tcp_syn_linear_timeouts", fmt.Sprint(tries))
	took := h.Connect(s, count, tries*time.Second)
	if len(took) < count {
		h.lab.t.Fatalf("%d of %d new connections to %s failed", count-len(took), count, s.Name)
	}
	bySecond := make([]int, slices.Max(took)/time.Second+1)
	for _, d := range took {
		bySecond[d/time.Second]++
	}
	h.lab.t.Logf("new connections accepted in each second: %v", bySecond)
}

// ClearKubernetes does to a node what k3s-killall.sh does once the speaker is gone: kube-proxy, its rules, the overlay
// and the pod go, and the machine stays up.
func (n *Node) ClearKubernetes() (undo func()) {
	n.lab.t.Helper()
	n.StopKubeProxy()
	n.DeleteKubeProxyRules()
	n.DeleteOverlay()
	n.pod.stopServing()
	return func() {
		n.pod.serve()
		n.AddOverlay()
		n.StartKubeProxy()
	}
}

// RestartKubeProxy starts the node's kube-proxy again, with its rules intact and these flags added to the lab's.
func (n *Node) RestartKubeProxy(flags ...string) {
	n.lab.t.Helper()
	n.StopKubeProxy()
	n.kubeProxy.Command = append(n.KubeProxyCommand(n.proxyMode), flags...)
	n.StartKubeProxy()
}

// OnlyFrom gives a Service loadBalancerSourceRanges that admit one host.
func OnlyFrom(h *Host) ServiceOption {
	return With(func(s *corev1.Service) {
		s.Spec.LoadBalancerSourceRanges = []string{HostPrefix(h.IPv4).String(), HostPrefix(h.IPv6).String()}
	})
}

// Restart stops firewalld, which takes its rules away, and waits until its permanent settings are in force again.
func (f *Firewalld) Restart() {
	f.node.lab.t.Helper()
	f.Stop()
	f.Start()
	f.node.lab.Wait("firewalld on "+f.node.Name, func() error { return f.try("--state") })
}

// HasPods reports whether the lab's stack gives each node a pod.
func (l *Lab) HasPods() bool { return l.options.stack.hasPods() }

// Logf adds a line to the story's log.
func (l *Lab) Logf(format string, args ...any) {
	l.t.Helper()
	l.t.Logf(format, args...)
}
