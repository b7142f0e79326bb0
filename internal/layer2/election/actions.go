package election

import (
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Actions are what a Machine wants done.
type Actions struct {
	Entries     []Entry
	Send        []Transmission
	Changes     []Change
	Displaced   []Displacement
	Transitions []Transition
	// PeersChanged is true if Deaths may be different.
	PeersChanged bool
}

// Entry is one line of the table from which questions are answered.
type Entry struct {
	Address netip.Addr
	// Link is empty if the address is no longer of interest.
	Link string
	// MAC is the answer. It is zero if this node only listens.
	MAC view.MAC
	// Further holds the answers on other links, by their names.
	Further map[string]view.MAC
}

// Transmission is a frame to send.
type Transmission struct {
	Link  string
	Frame frame.Frame
}

// Change is the news that this node gained or lost an address.
type Change struct {
	Address netip.Addr
	// Link is where it now owns the address. It is empty after a loss.
	Link string
	// From is the node that had the address before this one gained it, if one is known.
	From string
	Why  reason.Why
	// Outage is how long the last owner had been missing probes, if that is why this node gained the address.
	Outage time.Duration
}

// Displacement asks for the deletion of another node's record of an address that this node owns.
type Displacement struct {
	Address netip.Addr
	Record  Record
}

// Transition is a change of an address's state, for the debug log.
type Transition struct {
	Address  netip.Addr
	From, To State
}
