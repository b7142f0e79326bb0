package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

const (
	// lifetime outlasts a member's restart.
	lifetime = 5 * time.Second
	// maxReports is the number of addresses that a Listener keeps, of this machine's members and of others'.
	maxReports = 4
)

// Sender sends to the speakers of this machine. It broadcasts on the loopback interface, where no firewall interferes.
type Sender struct{ conn *net.UDPConn }

// NewSender opens the socket.
func NewSender() (*Sender, error) {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, fmt.Errorf("opening a socket on the loopback interface: %w", err)
	}
	return &Sender{conn}, nil
}

// Send sends a report, whether or not anyone listens.
func (s *Sender) Send(datagram []byte) {
	_, _ = s.conn.WriteToUDP(datagram, &net.UDPAddr{IP: net.IPv4(127, 255, 255, 255), Port: Port}) // another follows
}

// Close closes the socket.
func (s *Sender) Close() { s.conn.Close() }

// Heard is a report and its sender.
type Heard struct {
	v1alpha1.ControlPlane
	From netip.Addr
	at   time.Time
}

// Listener keeps the last report on each address. Its zero value has none.
type Listener struct {
	mu sync.Mutex
	// local and remote are apart, so that no host of the LAN can crowd out this machine's own members.
	local, remote map[string]Heard
}

// Run listens until the context ends. Speakers of several classes can share the port.
func (l *Listener) Run(ctx context.Context) error {
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) (inner error) {
		err := conn.Control(func(fd uintptr) {
			inner = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
		})
		return errors.Join(err, inner)
	}}
	conn, err := config.ListenPacket(ctx, "udp", fmt.Sprint(":", Port))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for buffer := make([]byte, longest); ; {
		n, from, err := conn.(*net.UDPConn).ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if r, err := Parse(buffer[:max(n, 0)]); err == nil {
			l.add(Heard{r, from.Addr().Unmap(), time.Now()})
		}
	}
}

func (l *Listener) add(h Heard) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.local == nil {
		l.local, l.remote = map[string]Heard{}, map[string]Heard{}
	}
	kept := l.local
	if !h.From.IsLoopback() {
		// Free text is taken only from this machine.
		kept, h.Problems = l.remote, nil
	}
	if _, known := kept[h.Address]; known || len(kept) < maxReports {
		kept[h.Address] = h
	}
}

// Current returns one recent report on each address, in their order: that of this machine's member if there is one.
func (l *Listener) Current() []Heard {
	l.mu.Lock()
	defer l.mu.Unlock()
	current := map[string]Heard{}
	for _, kept := range []map[string]Heard{l.remote, l.local} {
		maps.DeleteFunc(kept, func(_ string, h Heard) bool { return time.Since(h.at) > lifetime })
		maps.Copy(current, kept)
	}
	return slices.SortedFunc(maps.Values(current), func(a, b Heard) int { return cmp.Compare(a.Address, b.Address) })
}
