package soak

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const (
	sampleInterval = time.Second
	// A Ready Service may be unreachable for this many samples in a row. The limit counts samples and not seconds, so
	// that a stalled check reports nothing.
	unreachableSamples = 10
)

// A target is one address of a Ready Service.
type target struct {
	service string
	server  netip.AddrPort
}

func (t target) String() string { return fmt.Sprintf("%s at %s", t.service, t.server) }

// trafficCheck holds the Ready condition to its word: it keeps fetching a page from each Ready Service, as a client on
// the LAN, on a new connection each time.
type trafficCheck struct {
	journal  *journal
	client   *lab.Host
	services func() []*corev1.Service

	mu sync.Mutex
	// missed counts the samples of each target since one got through.
	missed map[target]int
	// judges picks, by name, the Services that must be reachable. A fault may delay a change on its way to the nodes,
	// or cut off a Service's only pod.
	judges                             func(service string) bool
	samples, longestMissed, mostSlowed int
}

func newTrafficCheck(l *lab.Lab, j *journal, services func() []*corev1.Service) *trafficCheck {
	c := &trafficCheck{journal: j, client: l.AddHost("traffic-check"), services: services, judges: anyService}
	l.LAN.Plug(c.client, 6)
	c.client.RouteThrough(l.Gateway.NIC)
	return c
}

func isReady(service *corev1.Service) bool {
	return meta.IsStatusConditionTrue(service.Status.Conditions, v1alpha1.ReadyCondition)
}

func readyTargets(services []*corev1.Service) (targets []target) {
	for _, service := range services {
		if isReady(service) && service.Spec.Ports[0].Protocol != corev1.ProtocolUDP {
			for _, addr := range lab.IngressOf(service) {
				server := netip.AddrPortFrom(addr, uint16(service.Spec.Ports[0].Port))
				targets = append(targets, target{service.Name, server})
			}
		}
	}
	return targets
}

func (c *trafficCheck) run(ctx context.Context) {
	var fetches sync.WaitGroup
	defer fetches.Wait()
	for sleep(ctx, sampleInterval*time.Duration(c.slowed())) {
		targets := readyTargets(c.services())
		c.count(targets)
		for _, t := range targets {
			for range c.tries(t) {
				fetches.Go(func() {
					if c.fetch(t) == nil {
						c.reached(t)
					}
				})
			}
		}
	}
}

// slowed returns the slowdown, and keeps the greatest for the summary.
func (c *trafficCheck) slowed() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := slowdown()
	c.mostSlowed = max(c.mostSlowed, now)
	return now
}

// tries is the number of connections in a sample. One may draw the pod of a node that the fault has hit, so after a
// miss there are enough that chance alone does not lengthen an outage.
func (c *trafficCheck) tries(t target) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.missed[t] > 1 {
		return 4
	}
	return 1
}

func (c *trafficCheck) fetch(t target) error {
	if _, err := c.client.Get(t.server, "/"); err != nil {
		return fmt.Errorf("%v is Ready, but: %w", t, err)
	}
	return nil
}

// count takes each new sample for missed until it is reached, and forgets what is no longer a target.
func (c *trafficCheck) count(targets []target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.missed
	c.missed = map[target]int{}
	for _, t := range targets {
		if !c.judges(t.service) {
			continue
		}
		c.samples++
		c.missed[t], c.longestMissed = before[t]+1, max(c.longestMissed, before[t])
		if before[t] > unreachableSamples {
			c.journal.violate(fmt.Errorf("%v has been Ready and unreachable for over %v",
				t, unreachableSamples*sampleInterval))
		}
	}
}

func (c *trafficCheck) reached(t target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.missed[t] > 1 {
		c.journal.note("traffic: %v is reachable again, after %d samples", t, c.missed[t])
	}
	delete(c.missed, t)
}

func anyService(string) bool { return true }
func noService(string) bool  { return false }

func (c *trafficCheck) limitTo(judges func(service string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.judges = judges
}

// allReachable fetches a page from each Ready Service once.
func (c *trafficCheck) allReachable() error {
	for _, t := range readyTargets(c.services()) {
		if err := c.fetch(t); err != nil {
			return err
		}
	}
	return nil
}

func (c *trafficCheck) summary() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Sprintf("%d connections to Ready Services; the most that failed in a row, one every %v: %d; "+
		"a busy machine made that interval and the limits up to %d times as long",
		c.samples, sampleInterval, c.longestMissed, c.mostSlowed)
}
