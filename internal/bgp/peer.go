package bgp

import (
	"sync"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/bgp/session"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

// peer is the state that the speaker's goroutine shares with one BGPPeer's loop. The speaker writes the
// configuration and the table; the loop writes the report and the statistics.
type peer struct {
	name  string
	table *table
	// wake wakes the loop, and reported wakes the speaker.
	wake, reported wake.Signal
	messages       session.Counters

	mu     sync.Mutex
	config peerConfig
	report v1alpha1.Peer
	stats  stats
}

// peerConfig is what the speaker wants of a peer's session.
type peerConfig struct {
	settings config.Peer
	// duplicateOf, unless empty, names the BGPPeer that has the connection that this one would open.
	duplicateOf string
	// cordoned is true while the node is, which changes only how the session stops.
	cordoned bool
	// turn is how many nodes restart their sessions before this one when the BGPPeer is edited.
	turn int
	// removed is true once the BGPPeer is deleted or no longer selects the node.
	removed bool
}

func newPeer(c peerConfig, reported wake.Signal) *peer {
	name, changed := c.settings.Name, wake.New()
	return &peer{
		name: name, table: newTable(changed), wake: changed, reported: reported,
		config: c, report: v1alpha1.Peer{Name: name, State: string(session.Idle)},
	}
}

func (p *peer) setConfig(c peerConfig) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.config = c
	p.wake.Send()
}

func (p *peer) currentConfig() peerConfig {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.config
}

func (p *peer) setReport(report v1alpha1.Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report = report
	p.reported.Send()
}

func (p *peer) lastReport() v1alpha1.Peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.report
}

func (p *peer) setStats(s stats) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats = s
}

func (p *peer) lastStats() stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}
