package lab

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// RouterKind names a routing suite.
type RouterKind string

// The suites that a Router can run. The last two only show that sessions work with them: they have no BFD, route no
// packet and cannot be changed once they run.
const (
	BIRD     RouterKind = "BIRD"
	FRR      RouterKind = "FRR"
	GoBGP    RouterKind = "GoBGP"
	OpenBGPD RouterKind = "OpenBGPD"
)

// Router is a routing suite on a host. All that it reports is read from the suite's own tables.
type Router struct {
	*Host
	Kind RouterKind

	suite suite
}

type suite interface {
	start(config string)
	kill()
	ask(command string) (string, error)
	routes(prefix netip.Prefix) ([]Route, error)
}

// fullSuite is BIRD or FRR.
type fullSuite interface {
	// change puts another configuration in force, and disturbs only the sessions whose settings differ.
	change(config string)
	neighbor(addr netip.Addr) (Neighbor, error)
	bfd() ([]BFDSession, error)
}

// Route is one path to a prefix in a router's BGP table.
type Route struct {
	NextHop netip.Addr
	// ASPath and Communities are separated by spaces. Communities are sorted, and large ones have three parts.
	ASPath, Communities string
	LocalPref           int
}

// Neighbor is a router's side of an established BGP session.
type Neighbor struct {
	RouterID    netip.Addr
	HoldSeconds int
	// Sent is the number of IPv4 routes that the router has sent.
	Sent int
}

// BFDSession is a router's side of a BFD session.
type BFDSession struct {
	Neighbor netip.Addr
	Up       bool
	// DetectMillis is how long a silence the router takes for a failure.
	DetectMillis int
}

// AddRouter prepares a suite to run on a host, without starting it.
func (h *Host) AddRouter(kind RouterKind) *Router {
	l := h.lab
	l.t.Helper()
	folder := filepath.Join(l.Dir, fmt.Sprintf("router%d", l.nextSerial()))
	l.must(os.Mkdir(folder, 0o755))
	// By default the kernel hashes only addresses, which would send all of one client's connections to one node.
	// Its policy for ports would reuse the hash of the client's socket, which crosses a veth and changes at each
	// retransmission. So the fields are listed: both addresses, the protocol and both ports.
	for _, family := range []string{"ipv4", "ipv6"} {
		h.Sysctl("net."+family+".fib_multipath_hash_fields", "0x37")
		h.Sysctl("net."+family+".fib_multipath_hash_policy", "3")
	}
	r := &Router{Host: h, Kind: kind}
	switch kind {
	case BIRD:
		r.suite = newBIRD(h, folder)
	case FRR:
		r.suite = newFRR(h, folder)
	case GoBGP:
		r.suite = newGoBGP(h, folder)
	case OpenBGPD:
		r.suite = newOpenBGPD(h, folder)
	}
	return r
}

// Documented returns the example of docs/reference/bgp.md that has this title for the router's kind.
func (r *Router) Documented(title string) string {
	r.lab.t.Helper()
	return r.lab.BGPExample(string(r.Kind) + ": " + title)
}

// BGPExample returns the code block of docs/reference/bgp.md whose first line is a comment with this title.
func (l *Lab) BGPExample(title string) string {
	l.t.Helper()
	page, err := os.ReadFile(Path("docs/reference/bgp.md"))
	l.must(err)
	for _, block := range strings.Split(string(page), "```") {
		if lines := strings.SplitN(block, "\n", 3); len(lines) == 3 && strings.TrimLeft(lines[1], "#! ") == title {
			return lines[2]
		}
	}
	l.t.Fatalf("docs/reference/bgp.md has no example titled %q", title)
	return ""
}

// Start starts the suite, and returns once it has taken the configuration.
func (r *Router) Start(config string) {
	r.lab.t.Helper()
	r.suite.start(config)
}

// Change gives a running suite a configuration that adds to the last, or alters its values.
func (r *Router) Change(config string) {
	r.lab.t.Helper()
	r.suite.(fullSuite).change(config)
}

// Ask gives the suite's own command line a command, and returns its answer.
func (r *Router) Ask(command string) string {
	r.lab.t.Helper()
	answer, err := r.suite.ask(command)
	r.lab.must(err)
	return answer
}

// Crash kills the suite, and empties the kernel's table of its routes as a reboot would.
func (r *Router) Crash() {
	r.lab.t.Helper()
	r.suite.kill()
	// FRR's routes go with the next-hop objects that they use.
	r.Run("ip", "nexthop", "flush")
	for _, family := range []string{"-4", "-6"} {
		for _, protocol := range []string{"bird", "bgp"} {
			r.Run("ip", family, "route", "flush", "proto", protocol)
		}
	}
}

// Routes returns the paths to exactly this prefix, by next hop.
func (r *Router) Routes(prefix netip.Prefix) ([]Route, error) {
	routes, err := r.suite.routes(prefix)
	slices.SortFunc(routes, func(a, b Route) int { return a.NextHop.Compare(b.NextHop) })
	return routes, err
}

// HasNextHops checks that the paths to a prefix have just these next hops.
func (r *Router) HasNextHops(prefix netip.Prefix, want ...netip.Addr) error {
	routes, err := r.Routes(prefix)
	want = slices.SortedFunc(slices.Values(want), netip.Addr.Compare)
	through := func(route Route, hop netip.Addr) bool { return route.NextHop == hop }
	if err == nil && !slices.EqualFunc(routes, want, through) {
		return fmt.Errorf("%s has the routes %+v to %s, and should have the next hops %v", r.Kind, routes, prefix, want)
	}
	return err
}

// Reaches checks that each of the addresses is routed through just these nodes, in the suite and in the kernel.
func (r *Router) Reaches(addresses []netip.Addr, nodes ...*Node) error {
	for _, addr := range addresses {
		hops := NextHops(addr, nodes...)
		if err := r.HasNextHops(HostPrefix(addr), hops...); err != nil {
			return err
		}
		if installed, err := r.installed(addr); err != nil || len(installed) != len(hops) {
			return fmt.Errorf("the kernel routes %s through %v (error: %w)", addr, installed, err)
		}
	}
	return nil
}

// WaitReaches waits until each of a Service's addresses is routed through just these nodes, which may be none.
func (r *Router) WaitReaches(s *Service, nodes ...*Node) {
	r.lab.t.Helper()
	addresses := s.Addresses()
	r.lab.Wait(fmt.Sprintf("%s to route %s through %v", r.Kind, s.Name, nodes), func() error {
		return r.Reaches(addresses, nodes...)
	})
}

// WaitRoute waits until the router has this path to a prefix, among any others.
func (r *Router) WaitRoute(prefix netip.Prefix, want Route) {
	r.lab.t.Helper()
	r.lab.Wait(fmt.Sprintf("%s to have the route %+v to %s", r.Kind, want, prefix), func() error {
		routes, err := r.Routes(prefix)
		if err == nil && !slices.Contains(routes, want) {
			return fmt.Errorf("it has %+v", routes)
		}
		return err
	})
}

// WaitNeighbor waits until the router says this of its session with an address.
func (r *Router) WaitNeighbor(addr netip.Addr, want Neighbor) {
	r.lab.t.Helper()
	r.lab.Wait(fmt.Sprintf("%s to show neighbor %s as %+v", r.Kind, addr, want), func() error {
		got, err := r.suite.(fullSuite).neighbor(addr)
		if err == nil && got != want {
			return fmt.Errorf("it shows %+v", got)
		}
		return err
	})
}

// WaitBFD waits until the router's BFD session with a neighbor is up, with this detection time.
func (r *Router) WaitBFD(neighbor netip.Addr, detectMillis int) {
	r.lab.t.Helper()
	want := BFDSession{Neighbor: neighbor, Up: true, DetectMillis: detectMillis}
	r.lab.Wait(fmt.Sprintf("%s to have the BFD session %+v", r.Kind, want), func() error {
		sessions, err := r.suite.(fullSuite).bfd()
		if err == nil && !slices.Contains(sessions, want) {
			return fmt.Errorf("it has %+v", sessions)
		}
		return err
	})
}

// Connections returns the far end of each of the router's BGP connections, sorted. A session that has been reset comes
// from another port.
func (r *Router) Connections() []string {
	r.lab.t.Helper()
	var ends []string
	for line := range strings.Lines(r.Run("ss", "-Htn", "state", "established", "sport = :179")) {
		fields := strings.Fields(line)
		ends = append(ends, fields[len(fields)-1])
	}
	slices.Sort(ends)
	return ends
}

// HostPrefix is the prefix of one address.
func HostPrefix(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// NextHops returns the nodes' addresses in the family of addr.
func NextHops(addr netip.Addr, nodes ...*Node) []netip.Addr {
	hops := make([]netip.Addr, len(nodes))
	for i, node := range nodes {
		if hops[i] = node.IPv4; addr.Is6() {
			hops[i] = node.IPv6
		}
	}
	return hops
}

func familyName(prefix netip.Prefix) string {
	if prefix.Addr().Is4() {
		return "ipv4"
	}
	return "ipv6"
}

func sortedWords(words []string) string {
	slices.Sort(words)
	return strings.Join(words, " ")
}
