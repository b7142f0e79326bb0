package lab

import (
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// ECMPConfig is BIRD's configuration for a router at the gateway's address, in AS 64600, that spreads flows over some
// nodes in AS 64601. It has BIRD's defaults, but that it takes a node back at once.
func ECMPConfig(nodes ...*Node) string { return ecmpConfig("", "", nodes) }

// ECMPConfigWithBFD is ECMPConfig with BFD that rides out a pause of 3 s.
func ECMPConfigWithBFD(nodes ...*Node) string {
	return ecmpConfig(`protocol bfd { interface "*" { interval 300 ms; multiplier 10; }; }`, "bfd;", nodes)
}

func ecmpConfig(protocols, options string, nodes []*Node) string {
	var config strings.Builder
	fmt.Fprintf(&config, `router id 10.77.0.1;
protocol device {}
protocol kernel { ipv4 { export where source = RTS_BGP; }; merge paths; }
protocol kernel { ipv6 { export where source = RTS_BGP; }; merge paths; }
%s
template bgp nodes {
  local as 64600; passive; error wait time 1, 2; %s
  ipv4 { import all; export none; };
  ipv6 { import all; export none; };
}
`, protocols, options)
	for _, node := range nodes {
		fmt.Fprintf(&config, "protocol bgp %s from nodes { neighbor %s as 64601; }\n", node, node.IPv4)
	}
	return config.String()
}

type bird struct {
	host           *Host
	config, socket string
	daemon         *Process
}

func newBIRD(h *Host, folder string) *bird {
	b := &bird{host: h, config: filepath.Join(folder, "bird.conf"), socket: filepath.Join(folder, "bird.ctl")}
	b.daemon = h.Process("BIRD", "bird", "-f", "-c", b.config, "-s", b.socket)
	return b
}

func (b *bird) write(config string) {
	b.host.lab.t.Helper()
	b.host.lab.must(os.WriteFile(b.config, []byte("log stderr all;\ndebug protocols { states, events };\n"+config),
		0o600))
	b.host.Run("bird", "-p", "-c", b.config)
}

func (b *bird) start(config string) {
	b.host.lab.t.Helper()
	b.write(config)
	b.daemon.Start()
	b.host.lab.Wait("BIRD to start", func() error {
		_, err := b.ask("show status")
		return err
	})
}

func (b *bird) change(config string) {
	b.host.lab.t.Helper()
	b.write(config)
	_, err := b.ask("configure")
	b.host.lab.must(err)
}

func (b *bird) kill() { b.daemon.Kill() }

func (b *bird) ask(command string) (string, error) {
	return b.host.Try("birdc", "-s", b.socket, command)
}

func (b *bird) routes(prefix netip.Prefix) ([]Route, error) {
	text, err := b.ask(fmt.Sprintf("show route all where net = %s && source = RTS_BGP", prefix))
	if err != nil {
		return nil, err
	}
	var routes []Route
	// Every route from BGP lists its attributes from the origin on.
	for _, attributes := range strings.Split(text, "BGP.origin:")[1:] {
		route, err := parseBIRDRoute(attributes)
		if err != nil {
			return nil, fmt.Errorf("%w in:\n%s", err, text)
		}
		routes = append(routes, route)
	}
	return routes, nil
}

func parseBIRDRoute(attributes string) (route Route, err error) {
	var communities []string
	for line := range strings.Lines(attributes) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch name {
		case "BGP.as_path":
			route.ASPath = value
		case "BGP.next_hop":
			// A link-local next hop on its own follows an empty global one.
			route.NextHop, err = netip.ParseAddr(strings.Fields(strings.TrimPrefix(value, ":: "))[0])
		case "BGP.local_pref":
			route.LocalPref, err = strconv.Atoi(value)
		case "BGP.community", "BGP.large_community":
			communities = append(communities,
				strings.Fields(strings.NewReplacer("(", "", ")", "", ", ", ":", ",", ":").Replace(value))...)
		}
		if err != nil {
			return route, err
		}
	}
	route.Communities = sortedWords(communities)
	return route, nil
}

var birdNeighbor = regexp.MustCompile(`(?s)Neighbor ID: +(\S+).*?Hold timer: +\S+/(\d+).*?(\d+) exported`)

func (b *bird) neighbor(addr netip.Addr) (n Neighbor, err error) {
	text, err := b.ask("show protocols all")
	if err != nil {
		return n, err
	}
	_, text, _ = strings.Cut(text, "Neighbor address: "+addr.String()+"\n")
	text, _, _ = strings.Cut(text, "\n\n")
	match := birdNeighbor.FindStringSubmatch(text)
	if match == nil {
		return n, fmt.Errorf("the session is not established:\n%s", text)
	}
	if _, err := fmt.Sscan(match[2]+" "+match[3], &n.HoldSeconds, &n.Sent); err != nil {
		return n, err
	}
	n.RouterID, err = netip.ParseAddr(match[1])
	return n, err
}

func (b *bird) bfd() ([]BFDSession, error) {
	text, err := b.ask("show bfd sessions")
	var sessions []BFDSession
	for line := range strings.Lines(text) {
		var address, link, state, since string
		var interval, timeout float64
		if _, err := fmt.Sscan(line, &address, &link, &state, &since, &interval, &timeout); err != nil {
			continue // a heading
		}
		neighbor, err := netip.ParseAddr(address)
		if err != nil {
			return nil, err
		}
		sessions = append(sessions,
			BFDSession{Neighbor: neighbor, Up: state == "Up", DetectMillis: int(math.Round(timeout * 1000))})
	}
	return sessions, err
}

var birdCount = regexp.MustCompile(`(\d+) of \d+ routes .* in table master4`)

// Paths counts the IPv4 paths in the table of a router that runs BIRD.
func (r *Router) Paths() int {
	r.lab.t.Helper()
	text := r.Ask("show route count")
	match := birdCount.FindStringSubmatch(text)
	if match == nil {
		r.lab.t.Fatalf("BIRD gave no count of routes: %s", text)
	}
	count, err := strconv.Atoi(match[1])
	r.lab.must(err)
	return count
}
