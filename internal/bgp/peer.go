package bgp

import (
	"sync"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// peer is the state that the speaker's goroutine shares with one BGPPeer's session. The speaker writes the
// configuration and the table; the session writes the report and the statistics.
type peer struct {
	name  string
	table *table
	// wake wakes the session, and reported wakes the speaker.
	wake, reported signal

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
	// removed is true once the BGPPeer is deleted or no longer selects the node.
	removed bool
}

func newPeer(c peerConfig, reported signal) *peer {
	name, wake := c.settings.Name, newSignal()
	return &peer{
		name: name, table: newTable(wake), wake: wake, reported: reported,
		config: c, report: v1alpha1.Peer{Name: name, State: string(gobgp.Idle)},
	}
}

func (p *peer) setConfig(c peerConfig) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.config = c
	p.wake.raise()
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
	p.reported.raise()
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

// signal wakes one goroutine once, however often it is raised meanwhile.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
