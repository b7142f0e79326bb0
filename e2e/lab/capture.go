package lab

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"
)

// tap is a packet socket whose frames go to a handler.
type tap struct {
	conn *packet.Conn
	done chan struct{}
}

// Room for a burst of thousands of announcements, where the process may have that much.
const tapBuffer = 16 << 20

func (h *Host) tap(device string, handle func(Frame)) *tap {
	h.lab.t.Helper()
	t := &tap{done: make(chan struct{})}
	h.lab.must(h.Do(func() error {
		link, err := net.InterfaceByName(device)
		if err == nil {
			t.conn, err = packet.Listen(link, packet.Raw, unix.ETH_P_ALL, nil)
		}
		return err
	}))
	raw, err := t.conn.SyscallConn()
	h.lab.must(err)
	h.lab.must(raw.Control(func(fd uintptr) {
		if unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, tapBuffer) != nil {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, tapBuffer) // is capped, never refused
		}
	}))
	go t.read(handle)
	return t
}

func (t *tap) read(handle func(Frame)) {
	defer close(t.done)
	buffer := make([]byte, 256)
	for {
		n, _, err := t.conn.ReadFrom(buffer)
		if err != nil && !errors.Is(err, syscall.ENETDOWN) {
			return
		}
		if frame, ok := parseFrame(buffer[:n]); ok {
			handle(frame)
		}
	}
}

func (t *tap) send(frame []byte) error {
	_, err := t.conn.WriteTo(frame, &packet.Addr{HardwareAddr: broadcast[:]})
	return err
}

func (t *tap) close() {
	t.conn.Close()
	<-t.done
}

// Capture is a record of frames.
type Capture struct {
	// Stop ends the capture before the story's end does. Its frames can still be read.
	Stop func()

	lab    *Lab
	tap    *tap
	mu     sync.Mutex
	frames []Frame
}

// Capture records the frames that enter the switch, from whichever port.
func (lan *LAN) Capture() *Capture {
	lan.lab.t.Helper()
	c := lan.lab.fabric.capture(lan.bridge)
	lan.lab.must(c.tap.conn.SetPromiscuous(true))
	return c
}

// Capture records the frames that the interface receives, or that its host sends on it.
func (n *NIC) Capture() *Capture {
	n.lan.lab.t.Helper()
	return n.host.capture(n.Interface)
}

func (h *Host) capture(device string) *Capture {
	h.lab.t.Helper()
	c := &Capture{lab: h.lab}
	c.tap = h.tap(device, func(f Frame) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.frames = append(c.frames, f)
	})
	c.Stop = h.lab.untilStoryEnds(c.tap.close)
	return c
}

// Send puts a whole Ethernet frame on the captured interface, as it is.
func (c *Capture) Send(frame []byte) {
	c.lab.t.Helper()
	c.lab.must(c.tap.send(frame))
}

// Frames returns the frames so far that match.
func (c *Capture) Frames(match func(Frame) bool) []Frame {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.frames), func(f Frame) bool { return !match(f) })
}

// WaitFrame waits until a frame matches, and returns the first.
func (c *Capture) WaitFrame(what string, match func(Frame) bool) (found Frame) {
	c.lab.t.Helper()
	c.lab.Wait(what, func() error {
		frames := c.Frames(match)
		if len(frames) == 0 {
			return fmt.Errorf("none of %d frames is that", len(c.Frames(func(Frame) bool { return true })))
		}
		found = frames[0]
		return nil
	})
	return found
}
