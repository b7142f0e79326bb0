package lab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// Host is a machine: a network namespace and the processes in it.
type Host struct {
	Name string
	*NIC // the first, once it has one
	NICs []*NIC

	lab       *Lab
	namespace *os.File
	processes []*Process
	servers   []io.Closer
}

// AddHost adds a machine that is not yet plugged into a LAN.
func (l *Lab) AddHost(name string) *Host {
	l.t.Helper()
	h := &Host{Name: name, lab: l}
	l.must(onSpareThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("creating a network namespace: %w", err)
		}
		h.namespace, err = os.Open(threadNamespace)
		return err
	}))
	l.hosts = append(l.hosts, h)
	// A new namespace inherits its IPv4 settings from the machine, which may have any. Duplicate address detection
	// would only make every link take seconds to come up.
	for _, scope := range []string{"all", "default"} {
		for _, setting := range []string{
			"forwarding", "rp_filter", "send_redirects", "accept_redirects", "arp_accept", "arp_ignore", "proxy_arp",
		} {
			h.Sysctl("net.ipv4.conf."+scope+"."+setting, "0")
		}
		h.Sysctl("net.ipv6.conf."+scope+".accept_dad", "0")
		h.Sysctl("net.ipv6.conf."+scope+".accept_redirects", "0")
	}
	h.IP("link set lo up")
	return h
}

const threadNamespace = "/proc/thread-self/ns/net"

// onSpareThread runs f on a thread that nothing else uses meanwhile, and whose network namespace f may change.
func onSpareThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open(threadNamespace)
		if err != nil {
			result <- err
			return
		}
		defer home.Close()
		err = f()
		// A thread that cannot go home stays locked, and so ends with this goroutine.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}

// Do runs f in the host's network namespace. Sockets that f opens and processes that it starts stay there; goroutines
// that it starts do not.
func (h *Host) Do(f func() error) error {
	return onSpareThread(func() error {
		if err := unix.Setns(int(h.namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("entering %s: %w", h.Name, err)
		}
		return f()
	})
}

// NamespacePath names the host's network namespace, for "ip link ... netns".
func (h *Host) NamespacePath() string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), h.namespace.Fd())
}

// Try runs a program on the host to its end, and returns its standard output. The error quotes all that it printed.
func (h *Host) Try(program string, args ...string) (string, error) {
	return h.output(exec.Command(program, args...), "")
}

// Run is Try for a program that must succeed.
func (h *Host) Run(program string, args ...string) string {
	h.lab.t.Helper()
	out, err := h.Try(program, args...)
	h.lab.must(err)
	return out
}

func (h *Host) output(cmd *exec.Cmd, stdin string) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := h.Do(cmd.Start)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s: %s: %w\n%s%s", h.Name, strings.Join(cmd.Args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), err
}

// IP runs commands of ip(8), one a line.
func (h *Host) IP(format string, args ...any) {
	h.lab.t.Helper()
	h.script(fmt.Sprintf(format, args...), "ip", "-batch", "-")
}

// Nft runs commands of nft(8), one a line, as one transaction.
func (h *Host) Nft(format string, args ...any) {
	h.lab.t.Helper()
	h.script(fmt.Sprintf(format, args...), "nft", "-f", "-")
}

func (h *Host) script(text, program string, args ...string) {
	h.lab.t.Helper()
	if _, err := h.output(exec.Command(program, args...), text+"\n"); err != nil {
		h.lab.t.Fatalf("%v%s", err, text)
	}
}

// Sysctl sets one of the host's network settings.
func (h *Host) Sysctl(name, value string) {
	h.lab.t.Helper()
	h.lab.must(h.Do(func() error {
		return os.WriteFile("/proc/sys/"+strings.ReplaceAll(name, ".", "/"), []byte(value), 0)
	}))
}

// Forward makes the host a router.
func (h *Host) Forward() {
	h.lab.t.Helper()
	h.Sysctl("net.ipv4.ip_forward", "1")
	h.Sysctl("net.ipv6.conf.all.forwarding", "1")
}

// RouteThrough sets the host's default routes.
func (h *Host) RouteThrough(router *NIC) {
	h.lab.t.Helper()
	h.IP("route replace default via %s\nroute replace ::/0 via %s", router.IPv4, router.IPv6)
}

// On returns the host's interface on a LAN.
func (h *Host) On(lan *LAN) *NIC {
	h.lab.t.Helper()
	for _, nic := range h.NICs {
		if nic.lan == lan {
			return nic
		}
	}
	h.lab.must(errors.New(h.Name + " is not plugged into " + lan.IPv4.String()))
	return nil
}

func (h *Host) String() string { return h.Name }

func (h *Host) killAll() {
	for _, p := range h.processes {
		p.Kill()
	}
}

func (h *Host) close() {
	h.stopServing()
	h.namespace.Close()
}
