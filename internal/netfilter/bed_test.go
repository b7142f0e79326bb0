package netfilter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// TestMain runs the tests again in a network namespace with no route out.
func TestMain(m *testing.M) {
	const mark = "FAIRLEAD_NETFILTER_TEST"
	if os.Getenv(mark) != "" {
		os.Exit(m.Run())
	}
	// They mostly wait, so more run at once than there are cores.
	cmd := exec.Command("/proc/self/exe", append([]string{"-test.parallel=6"}, os.Args[1:]...)...)
	cmd.Env = append(os.Environ(), mark+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "in a network namespace:", err)
		os.Exit(1)
	}
}

// The Service has an address of each family, and echoes TCP and UDP on one port.
var (
	serviceAddresses = []netip.Addr{netip.MustParseAddr("10.77.9.1"), netip.MustParseAddr("fd77:9::1")}
	servicePorts     = []view.Port{{Protocol: "TCP", Number: servicePort}, {Protocol: "UDP", Number: servicePort}}
)

const servicePort, closedPort, waitLimit = 80, 81, time.Minute

// bed is a client and some nodes on one switch. Each node translates the Service to a server of its own.
type bed struct {
	*testing.T
	fabric, client *machine
	nodes          []*node
}

// machine is a network namespace.
type machine struct {
	t         *testing.T
	number    int
	namespace *os.File
}

type node struct {
	*machine
	*Table
	log syncBuffer
	// stop ends the speaker's goroutines, and leaves the kernel as it is.
	stop func()
	// lacksDup has its speaker do without that statement, as on Talos.
	lacksDup bool
}

func newBed(t *testing.T, nodes int) *bed {
	b := &bed{T: t, fabric: newMachine(t, 0)}
	b.fabric.ip("link add lan up type bridge")
	b.client = b.plug(100)
	for range nodes {
		b.addNode()
	}
	return b
}

func newMachine(t *testing.T, number int) *machine {
	m := &machine{t: t, number: number}
	m.onThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			m.namespace, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	})
	t.Cleanup(func() { m.namespace.Close() })
	m.sysctl("ipv6/conf/default/accept_dad", "0")
	m.sysctl("ipv4/conf/all/rp_filter", "0")
	return m
}

func (b *bed) plug(number int) *machine {
	m := newMachine(b.T, number)
	b.fabric.ip("link add port%d master lan up type veth peer name eth0 address %s netns /proc/%d/fd/%d",
		number, m.mac(), os.Getpid(), m.namespace.Fd())
	m.ip("link set lo up\nlink set eth0 up\naddress add %s/24 dev eth0\naddress add %s/64 dev eth0",
		m.addresses()[0], m.addresses()[1])
	return m
}

// addNode adds a node whose speaker has not started.
func (b *bed) addNode() *node {
	n := &node{machine: b.plug(len(b.nodes) + 1)}
	b.nodes = append(b.nodes, n)
	n.nft(`table inet proxy { chain in {
		type nat hook prerouting priority -100
		ip daddr %s meta l4proto { tcp, udp } th dport %d dnat ip to %s
		ip6 daddr %s meta l4proto { tcp, udp } th dport %[2]d dnat ip6 to %[5]s
	}; }`, serviceAddresses[0], servicePort, n.addresses()[0], serviceAddresses[1], n.addresses()[1])
	// So no test sees an entry go by itself.
	n.sysctl("netfilter/nf_conntrack_udp_timeout", "600")
	n.serve()
	return n
}

// route has the client send the Service's packets to a node.
func (b *bed) route(n *node) {
	b.client.ip("route replace %s via %s\nroute replace %s via %s",
		serviceAddresses[0], n.addresses()[0], serviceAddresses[1], n.addresses()[1])
}

func (m *machine) name() string  { return fmt.Sprint("node", m.number) }
func (m *machine) mac() view.MAC { return view.MAC{2, 0x77, 0, 0, 0, byte(m.number)} }

func (m *machine) addresses() []netip.Addr {
	return []netip.Addr{
		netip.AddrFrom4([4]byte{10, 77, 0, byte(m.number)}), netip.MustParseAddr(fmt.Sprint("fd77::", m.number)),
	}
}

// onThread runs f on a thread that ends with it, so that f may change its namespace.
func (m *machine) onThread(f func() error) {
	m.t.Helper()
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- f()
	}()
	if err := <-result; err != nil {
		m.t.Fatal(err)
	}
}

// do runs f on the machine. The sockets that it opens stay there.
func (m *machine) do(f func() error) {
	m.t.Helper()
	m.onThread(func() error {
		if err := unix.Setns(int(m.namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return f()
	})
}

func (m *machine) run(stdin, program string, args ...string) (printed string) {
	m.t.Helper()
	m.do(func() error {
		cmd := exec.Command(program, args...)
		cmd.Stdin = strings.NewReader(stdin + "\n")
		out, err := cmd.CombinedOutput()
		if printed = string(out); err != nil {
			return fmt.Errorf("%s: %w\n%s%s", cmd, err, out, stdin)
		}
		return nil
	})
	return printed
}

func (m *machine) ip(format string, args ...any) {
	m.t.Helper()
	m.run(fmt.Sprintf(format, args...), "ip", "-batch", "-")
}

func (m *machine) nft(format string, args ...any) string {
	m.t.Helper()
	return m.run(fmt.Sprintf(format, args...), "nft", "-f", "-")
}

func (m *machine) sysctl(path, value string) {
	m.t.Helper()
	m.do(func() error { return os.WriteFile("/proc/sys/net/"+path, []byte(value), 0) })
}

// serve echoes TCP, and answers a datagram with the machine's number and the datagram.
func (m *machine) serve() {
	var tcp net.Listener
	var udp net.PacketConn
	m.do(func() (err error) {
		if tcp, err = net.Listen("tcp", fmt.Sprint(":", servicePort)); err == nil {
			udp, err = net.ListenPacket("udp", fmt.Sprint(":", servicePort))
		}
		return err
	})
	m.t.Cleanup(func() { tcp.Close(); udp.Close() })
	go func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn) // the client judges
			}()
		}
	}()
	go func() {
		buffer := append([]byte{byte(m.number)}, make([]byte, 1<<16)...)
		for size, from, err := udp.ReadFrom(buffer[1:]); err == nil; size, from, err = udp.ReadFrom(buffer[1:]) {
			_, _ = udp.WriteTo(buffer[:size+1], from) // the client judges
		}
	}()
}

// rules returns Rules for the node's kernel, with no table yet.
func (n *node) rules() *Rules {
	r := New(slog.New(slog.NewTextHandler(&n.log, nil)), "")
	r.writer.options = []nftables.ConnOption{nftables.WithNetNSFd(int(n.namespace.Fd()))}
	r.reader.options = r.writer.options
	if n.lacksDup {
		r.copiers = []copier{tee}
	}
	return r
}

// start does what a speaker does as it starts.
func (n *node) start(r *Rules) { n.startWith(func() *Table { return open(r) }) }

func (n *node) startWith(open func() *Table) {
	n.do(func() error { n.Table = open(); return nil })
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, task := range n.tasks() {
		running.Go(func() { n.do(func() error { task(ctx); return nil }) })
	}
	n.stop = func() { cancel(); running.Wait() }
	n.t.Cleanup(n.stop)
	n.SetSelf(n.addresses())
}

func (n *node) announce() {
	for _, addr := range serviceAddresses {
		n.SetAnnounced(addr, servicePorts)
		n.Keep(addr, servicePorts, true)
	}
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *bed) wait(what string, check func() error) {
	b.Helper()
	deadline := time.Now().Add(waitLimit)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			b.Fatalf("waited for %s: %v", what, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// knock returns what came of a connection or a datagram.
func (m *machine) knock(network string, addr netip.Addr, port uint16) (outcome error) {
	m.do(func() error {
		conn, err := net.DialTimeout(network, netip.AddrPortFrom(addr, port).String(), time.Second)
		if outcome = err; err == nil {
			defer conn.Close()
			_, outcome = exchange(conn, 1, time.Second)
		}
		return nil
	})
	return outcome
}

// exchange sends some bytes, and returns the first of the reply.
func exchange(conn net.Conn, size int, limit time.Duration) (byte, error) {
	buffer := make([]byte, size+1)
	_, err := conn.Write(buffer[:size])
	if err = errors.Join(err, conn.SetReadDeadline(time.Now().Add(limit))); err == nil {
		_, err = io.ReadAtLeast(conn, buffer, size)
	}
	return buffer[0], err
}
