// Package announcetest has fake devices, on which an Announcer runs with no network and under testing/synctest.
package announcetest

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairlead-lb/fairlead/internal/announce"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

// Host is a machine whose devices only keep a journal of what is asked of them.
type Host struct {
	*testing.T
	// Mutex guards all else against a loop that a timer wakes. The test holds it, except while it lets time pass.
	sync.Mutex
	// Journal is what has been done, in order.
	Journal []string

	// Interfaces delivers to the Announcer.
	Interfaces chan []host.Interface
	frames     chan layer2.Heard
	arrived    wake.Signal
	offers     []string
	// LinkFailure keeps every link from opening, and TableOff the rules from being in force.
	LinkFailure error
	TableOff    *reason.Why
	// Announced holds the ports of each address that answers like a host.
	Announced map[netip.Addr][]view.Port
}

// NewHost returns a Host that has no interface yet.
func NewHost(t *testing.T) *Host {
	return &Host{
		T: t, Interfaces: make(chan []host.Interface), frames: make(chan layer2.Heard, 16), arrived: wake.New(),
		Announced: map[netip.Addr][]view.Port{},
	}
}

// Devices returns the Host's devices.
func (h *Host) Devices() announce.Devices {
	return announce.Devices{
		Interfaces: h.Interfaces, Wire: wire{host: h}, Advertiser: advertiser{host: h}, Table: table{h},
		Prober: prober{}, Alarm: newAlarm(),
	}
}

// Hear delivers a frame to the Announcer.
func (h *Host) Hear(heard layer2.Heard) {
	h.frames <- heard
	h.arrived.Send()
}

// Boot gives a running Announcer the card of the node numbered 11, and takes the lock until the test ends.
func (h *Host) Boot() {
	h.Interfaces <- []host.Interface{Card(Link(11))}
	synctest.Wait()
	h.Lock()
	h.Cleanup(h.Unlock)
}

// Link returns a node's link to the LAN, 10.77.0.0/24.
func Link(number byte) view.Link {
	own := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 77, 0, number}), 24)
	return view.Link{Name: "eth0", MAC: view.MAC{2, 5: number}, Addresses: []netip.Prefix{own}}
}

// Card returns a network card that is up.
func Card(link view.Link) host.Interface {
	return host.Interface{Link: link, Index: int(link.MAC[5]), Type: "device", Up: true, Ethernet: true}
}

// Node returns a node with a running speaker.
func Node(name string, number byte) *view.Node {
	speaker := &view.Speaker{Links: []view.Link{Link(number)}}
	return &view.Node{Name: name, Ready: true, Lease: view.LeaseHeld, Speaker: speaker}
}

// Note adds to the journal.
func (h *Host) Note(format string, args ...any) {
	h.Lock()
	defer h.Unlock()
	h.Journal = append(h.Journal, fmt.Sprintf(format, args...))
}

// Pass lets time pass, and the Announcer come to rest.
func (h *Host) Pass(d time.Duration) {
	h.Unlock()
	defer h.Lock()
	time.Sleep(d)
	synctest.Wait()
}

// first returns the place of the first entry in the journal that begins with a text, or -1.
func (h *Host) first(text string) int {
	return slices.IndexFunc(h.Journal, func(entry string) bool { return strings.HasPrefix(entry, text) })
}

// Did fails unless all these things have been done, and were begun in this order.
func (h *Host) Did(texts ...string) {
	h.Helper()
	last := -1
	for _, text := range texts {
		at := h.first(text)
		if at <= last {
			h.Fatalf("%q is missing or out of order in:\n%s", text, strings.Join(h.Journal, "\n"))
		}
		last = at
	}
}

// DidNot fails if this has been done.
func (h *Host) DidNot(text string) {
	h.Helper()
	if at := h.first(text); at >= 0 {
		h.Fatalf("this was done: %s", h.Journal[at])
	}
}
