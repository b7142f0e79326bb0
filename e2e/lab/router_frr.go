package lab

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
)

type frr struct {
	host    *Host
	folder  string
	daemons []*Process
}

// FRR's daemons run as root here, the one user that a user namespace is sure to have. They insist on being in the
// group frrvty and on writing under /var/tmp, so each gets a view of the machine in which both are harmless.
const frrWrapper = `mount --bind "$0/group" /etc/group && mount --bind "$0" /var/tmp && exec "$@"`

var frrDaemons = []string{"zebra", "bfdd", "bgpd"}

func newFRR(h *Host, folder string) *frr {
	h.lab.t.Helper()
	f := &frr{host: h, folder: folder}
	h.lab.must(errors.Join(
		os.WriteFile(f.file("group"), []byte("root:x:0:\nfrrvty:x:0:root\n"), 0o644),
		os.WriteFile(f.file("vtysh.conf"), nil, 0o644),
	))
	for _, name := range frrDaemons {
		command := []string{
			"unshare", "--mount", "sh", "-c", frrWrapper, folder, "/usr/lib/frr/" + name,
			"--user=root", "--group=root", "--config_file=/dev/null", "--log=stdout",
			"--log-level=info", "--vty_port=0",
			"--vty_socket=" + folder, "--socket=" + f.file("zserv"), "--pid_file=" + f.file(name+".pid"),
		}
		if name == "bfdd" {
			command = append(command, "--bfdctl="+f.file("bfdctl"))
		}
		f.daemons = append(f.daemons, h.Process(name, command...))
	}
	return f
}

func (f *frr) file(name string) string { return filepath.Join(f.folder, name) }

func (f *frr) vtysh(args ...string) (string, error) {
	return f.host.Try("vtysh", append([]string{"--vty_socket", f.folder, "--config_dir", f.folder}, args...)...)
}

func (f *frr) ask(command string) (string, error) { return f.vtysh("--command", command) }

// start waits for each daemon in turn: one that finds no zebra does not look again for ten seconds.
func (f *frr) start(config string) {
	l := f.host.lab
	l.t.Helper()
	for i, daemon := range f.daemons {
		daemon.Start()
		l.Wait(daemon.name+" to start", func() error {
			if !daemon.Running() {
				l.t.Fatalf("%s has exited", daemon.name)
			}
			_, err := f.vtysh("--daemon", frrDaemons[i], "--command", "show version")
			return err
		})
	}
	f.change(config)
}

func (f *frr) change(config string) {
	l := f.host.lab
	l.t.Helper()
	l.must(os.WriteFile(f.file("frr.conf"), []byte(config), 0o600))
	_, err := f.vtysh("--inputfile", f.file("frr.conf"))
	l.must(err)
}

func (f *frr) kill() {
	for _, daemon := range f.daemons {
		daemon.Kill()
	}
}

func askFRR[Answer any](f *frr, daemon, command string) (answer Answer, err error) {
	text, err := f.vtysh("--daemon", daemon, "--command", command+" json")
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal([]byte(text), &answer); err != nil {
		return answer, fmt.Errorf("%w in:\n%s", err, text)
	}
	return answer, nil
}

type frrText struct{ String string }

type frrPath struct {
	Valid                             bool
	ASPath, Community, LargeCommunity frrText
	LocPrf                            int
	NextHops                          []struct{ IP netip.Addr }
}

// FRR prints these communities by name.
var frrCommunities = strings.NewReplacer("no-export", "65535:65281", "no-advertise", "65535:65282")

func (f *frr) routes(prefix netip.Prefix) ([]Route, error) {
	answer, err := askFRR[struct{ Paths []frrPath }](f, "bgpd",
		fmt.Sprintf("show bgp %s unicast %s", familyName(prefix), prefix))
	var routes []Route
	for _, path := range answer.Paths {
		// A route of the router's own has no next hop.
		if !path.Valid || path.NextHops[0].IP.IsUnspecified() {
			continue
		}
		routes = append(routes, Route{
			NextHop: path.NextHops[0].IP,
			ASPath:  strings.TrimPrefix(path.ASPath.String, "Local"),
			Communities: sortedWords(strings.Fields(frrCommunities.Replace(path.Community.String) + " " +
				path.LargeCommunity.String)),
			// BIRD shows the default where FRR shows nothing.
			LocalPref: cmp.Or(path.LocPrf, 100),
		})
	}
	return routes, err
}

func (f *frr) neighbor(addr netip.Addr) (Neighbor, error) {
	neighbors, err := askFRR[map[string]struct {
		RemoteRouterID        netip.Addr
		BGPTimerHoldTimeMsecs int
		AddressFamilyInfo     map[string]struct{ SentPrefixCounter int }
	}](f, "bgpd", "show bgp neighbors "+addr.String())
	n := neighbors[addr.String()]
	return Neighbor{n.RemoteRouterID, n.BGPTimerHoldTimeMsecs / 1000,
		n.AddressFamilyInfo["ipv4Unicast"].SentPrefixCounter}, err
}

func (f *frr) bfd() ([]BFDSession, error) {
	peers, err := askFRR[[]struct {
		Peer             netip.Addr
		Status           string
		Receive          int `json:"receive-interval"`
		RemoteTransmit   int `json:"remote-transmit-interval"`
		RemoteMultiplier int `json:"remote-detect-multiplier"`
	}](f, "bfdd", "show bfd peers")
	var sessions []BFDSession
	for _, p := range peers {
		sessions = append(sessions, BFDSession{
			Neighbor: p.Peer, Up: p.Status == "up", DetectMillis: p.RemoteMultiplier * max(p.Receive, p.RemoteTransmit),
		})
	}
	return sessions, err
}
