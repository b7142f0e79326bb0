package main

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const (
	// shutdownTime is from the speaker's end to the node's, and downtime from there to its boot.
	shutdownTime, downtime = 2 * time.Second, 30 * time.Second
	// A new connection begins every dialInterval. dialLimit ends it before it sends a second SYN.
	dialInterval, dialLimit = 20 * time.Millisecond, 900 * time.Millisecond

	// MetalLB's native mode has IPv4 alone.
	plainBGP = `apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: routed}
spec: {addresses: [10.77.8.1-10.77.8.9]}
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata: {name: routed}
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata: {name: router}
spec: {myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1}
`
)

func rebootScenarios(s settings) (all []scenario) {
	add := func(product string, install func(*bench) *contender) {
		for _, kind := range []string{"orderly", "hard"} {
			all = append(all, scenario{name: "reboot/" + kind + "/" + product, run: func(b *bench) {
				install(b).reboots(b, kind)
			}})
		}
	}
	add("fairlead", func(b *bench) *contender { return installedFairlead(lab.New(b, lab.NoRoles())) })
	if s.metalLB != "" {
		add("metallb", func(b *bench) *contender { return installMetalLB(b, lab.New(b, lab.NoInstall())) })
	}
	return all
}

// reboots measures what a reboot with no drain costs the new connections behind an ECMP router.
func (c *contender) reboots(b *bench, kind string) {
	router := c.Gateway.AddRouter(lab.BIRD)
	router.Start(lab.ECMPConfig(c.Nodes...))
	c.Apply(plainBGP)
	c.startAll()
	c.web = c.Service("web", lab.IPv4Only())
	settle := func() {
		c.WaitProxied(c.web)
		router.WaitReaches(c.web, c.Nodes...)
		time.Sleep(recoveryTime)
	}
	settle()
	var total dials
	runs := b.fewer(10)
	for run := range runs {
		node := c.Nodes[run%len(c.Nodes)]
		randomPhase(testCycle)
		total.during(c, func() {
			if kind == "orderly" {
				c.daemons[node].Stop()
				time.Sleep(shutdownTime)
			}
			node.PowerOff()
			time.Sleep(downtime)
			node.Boot()
			c.start(node)
			settle()
		})
	}
	b.note(fmt.Sprintf("BGP: %s reboot of one of %d nodes, down for %v, %s", kind, len(c.Nodes), downtime, c.name),
		c.goal("no more than MetalLB's"), runs, "%d of %d new connections lost their SYN, the last after %.1f s",
		total.lost, total.begun, total.lastLoss.Seconds())
}

// dials counts new connections. lastLoss is the longest that any loss came after the start of its event.
type dials struct {
	mu          sync.Mutex
	begun, lost int
	lastLoss    time.Duration
}

func (d *dials) during(c *contender, event func()) {
	server := netip.AddrPortFrom(c.web.Addresses()[0], c.web.Port)
	began, end := time.Now(), make(chan struct{})
	dial := func() {
		at, err := time.Since(began), c.Client.Do(func() error {
			conn, err := net.DialTimeout("tcp", server.String(), dialLimit)
			if err != nil {
				return err
			}
			return conn.Close()
		})
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.begun++; err != nil {
			d.lost, d.lastLoss = d.lost+1, max(d.lastLoss, at)
		}
	}
	var running sync.WaitGroup
	defer running.Wait()
	defer close(end)
	running.Go(func() {
		for tick := time.Tick(dialInterval); ; running.Go(dial) {
			select {
			case <-end:
				return
			case <-tick:
			}
		}
	})
	event()
}
