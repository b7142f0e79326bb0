package bgp

import (
	"sync"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// peer is where the speaker's goroutine and one BGPPeer's goroutine meet: orders and routes go one way, and reports
// the other.
type peer struct {
	name  string
	table *table
	wake  signal

	mu     sync.Mutex
	wanted orders
	report v1alpha1.Peer
	tally  tally
}

// orders is what the speaker wants of a peer.
type orders struct {
	settings config.Peer
	// rival, unless empty, names the BGPPeer that has the connection that this one would open.
	rival   string
	retired bool
}

func newPeer(name string) *peer {
	wake := newSignal()
	return &peer{name: name, table: newTable(wake), wake: wake, report: v1alpha1.Peer{Name: name, State: string(gobgp.Idle)}}
}

func (p *peer) order(o orders) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted = o
	p.wake.raise()
}

func (p *peer) orders() orders {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.wanted
}

func (p *peer) setReport(report v1alpha1.Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report = report
}

func (p *peer) lastReport() v1alpha1.Peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.report
}
