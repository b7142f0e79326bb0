// Package layer2 is the wire: it answers ARP and NDP on the host's links from a table, and sends and receives the
// election's frames. It needs Linux and NET_RAW.
package layer2

import (
	"cmp"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

// Heard is a frame that arrived on a link.
type Heard struct {
	Link  string
	Frame frame.Frame
}

// entry is one line of the table. Lines are replaced, never changed, so a reader needs no lock.
type entry struct {
	link string
	mac  view.MAC
	// further holds the answers on other links.
	further map[string]view.MAC
	// counts is nil if the MAC is zero.
	counts *counts
}

func (e entry) links() []string { return slices.AppendSeq([]string{e.link}, maps.Keys(e.further)) }

// answerOn returns the MAC with which to answer on a link, or zero.
func (e entry) answerOn(link string) view.MAC {
	if link == e.link {
		return e.mac
	}
	return e.further[link]
}

// heardBuffer holds two seconds of another speaker's frames at the default rate.
const heardBuffer = 4096

// Wire answers ARP and NDP on the usable links by itself, and passes on what the election needs to hear. Its methods
// are for one goroutine at a time, and never wait for the network.
type Wire struct {
	log      *slog.Logger
	ports    map[string]*port
	tasks    sync.WaitGroup
	table    sync.Map // netip.Addr to entry
	speakers atomic.Pointer[view.MACs]
	frames   chan Heard
	arrived  wake.Signal
	dropped  atomic.Uint64
}

// NewWire returns a Wire with no link open.
func NewWire(log *slog.Logger) *Wire {
	w := &Wire{log: log, ports: map[string]*port{}, frames: make(chan Heard, heardBuffer), arrived: wake.New()}
	w.SetMACs(nil)
	return w
}

// Arrived delivers when Frames has one that cannot wait for the next round of probes.
func (w *Wire) Arrived() <-chan struct{} { return w.arrived }

// Frames returns the ARP and NDP that have come since it was last called.
func (w *Wire) Frames() (heard []Heard) {
	for range len(w.frames) {
		heard = append(heard, <-w.frames)
	}
	return heard
}

// SetLinks opens the sockets of these interfaces and closes all others. It returns the links that are open, and the
// error for each that is not.
func (w *Wire) SetLinks(usable []host.Interface) (open []view.Link, failed []error) {
	for name, p := range w.ports {
		// A socket stays silent for good once its interface is deleted, even if another takes the name.
		same := func(i host.Interface) bool { return i.Name == name && i.Index == p.index && i.MAC == p.mac }
		if !slices.ContainsFunc(usable, same) {
			w.closePort(p)
			delete(w.ports, name)
		}
	}
	for _, i := range usable {
		if w.ports[i.Name] == nil {
			p, err := w.openPort(i)
			if err != nil {
				failed = append(failed, err)
				continue
			}
			w.ports[i.Name] = p
			w.table.Range(func(addr, line any) bool {
				if slices.Contains(line.(entry).links(), i.Name) {
					w.subscribe(addr.(netip.Addr), i.Name, 1)
				}
				return true
			})
		}
		open = append(open, i.Link)
	}
	return open, failed
}

// Close closes every socket.
func (w *Wire) Close() {
	w.SetLinks(nil)
	w.tasks.Wait()
}

// Set says on which link an address is of interest, if any, and with which MAC to answer for it there, if any, and on
// further links.
func (w *Wire) Set(addr netip.Addr, link string, mac view.MAC, further map[string]view.MAC) {
	old, _ := w.lookup(addr)
	line := entry{link: link, mac: mac, further: further}
	if mac != (view.MAC{}) {
		line.counts = cmp.Or(old.counts, &counts{})
	}
	if link == "" {
		w.table.Delete(addr)
	} else {
		w.table.Store(addr, line)
	}
	// Joining comes first, so that a link that stays does not leave its group meanwhile.
	for _, name := range line.links() {
		w.subscribe(addr, name, 1)
	}
	for _, name := range old.links() {
		w.subscribe(addr, name, -1)
	}
}

// subscribe counts an IPv6 address in or out of its multicast group on a link.
func (w *Wire) subscribe(addr netip.Addr, link string, delta int) {
	if p := w.ports[link]; p != nil && addr.Is6() {
		p.groups.add(frame.SolicitedNode(addr), delta)
	}
}

func (w *Wire) lookup(addr netip.Addr) (entry, bool) {
	line, ok := w.table.Load(addr)
	if !ok {
		return entry{}, false
	}
	return line.(entry), true
}

// SetMACs tells the cluster's speakers from other hosts, whose questions are answered and not passed on. A frame with
// the MAC of a bond's port is passed on with its link's MAC, so that the election knows each link by one.
func (w *Wire) SetMACs(macs view.MACs) { w.speakers.Store(&macs) }

// Send transmits a frame. A failure counts as loss on the network, which the election allows for.
func (w *Wire) Send(link string, f frame.Frame) {
	p := w.ports[link]
	if p == nil {
		return
	}
	if err := p.send(f); err != nil {
		w.log.Debug("could not send", "link", link, "address", f.Address, "error", err)
	} else if line, _ := w.lookup(f.Address); f.Kind == frame.Announcement && line.counts != nil {
		line.counts.gratuitous.Add(1)
	}
}

// receive runs on the reader of a port's socket, so that an answer waits for nothing.
func (w *Wire) receive(p *port, socket int, raw []byte) {
	f, ok := frame.Decode(raw)
	if !ok {
		return
	}
	line, tracked := w.lookup(f.Address)
	if mac := line.answerOn(p.name); f.Kind == frame.Question && mac != (view.MAC{}) {
		line.counts.requests.Add(1)
		if writeFrame(socket, f.Reply(p.mac, mac)) == nil {
			line.counts.responses.Add(1)
		}
	}
	speakers := *w.speakers.Load()
	f.Src, f.MAC = cmp.Or(speakers[f.Src].Link, f.Src), cmp.Or(speakers[f.MAC].Link, f.MAC)
	if f.Kind != frame.Question {
		// Answers about other addresses are those of probed nodes and gateways.
		if tracked || f.Kind == frame.Answer {
			w.deliver(Heard{p.name, f}, tracked)
		}
		return
	}
	if _, used := w.lookup(f.Asker); used {
		// A host that asks from a Service's address is using it.
		claim := frame.Frame{Kind: frame.Announcement, Src: f.Src, Address: f.Asker, MAC: f.MAC}
		w.deliver(Heard{p.name, claim}, true)
	}
	if _, fromSpeaker := speakers[f.Src]; fromSpeaker {
		// Those about a node's own address count too, since its kernel's answers use up ARP. They need only be counted,
		// as does a watcher's check of this speaker.
		isCheck := f.Dst == p.mac && line.answerOn(p.name) == p.mac
		w.deliver(Heard{p.name, f}, tracked && !isCheck)
	}
}

// deliver signals only an urgent frame, or a backlog. The rest are most of what an idle speaker hears, and are read
// with the echoes.
func (w *Wire) deliver(h Heard, urgent bool) {
	select {
	case w.frames <- h:
	default:
		w.dropped.Add(1)
	}
	if urgent || len(w.frames) > heardBuffer/8 {
		w.arrived.Send()
	}
}
