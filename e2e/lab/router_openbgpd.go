package lab

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
)

// openBGPD is OpenBSD's daemon. It installs no route in the kernel.
type openBGPD struct {
	host           *Host
	config, socket string
	daemon         *Process
}

func newOpenBGPD(h *Host, folder string) *openBGPD {
	h.lab.t.Helper()
	// It confines itself to this folder, and insists on a user of its own, which a user namespace does not have.
	// fakeroot lets it believe that it has become that user.
	h.lab.must(os.MkdirAll(filepath.Join(scratch, "openbgpd"), 0o755))
	o := &openBGPD{host: h, config: filepath.Join(folder, "bgpd.conf"), socket: filepath.Join(folder, "bgpd.sock")}
	o.daemon = h.Process("OpenBGPD", "fakeroot", "/usr/sbin/bgpd", "-d", "-f", o.config)
	return o
}

func (o *openBGPD) start(config string) {
	l := o.host.lab
	l.t.Helper()
	l.must(os.WriteFile(o.config, fmt.Appendf(nil, "socket %q\nfib-update no\n%s", o.socket, config), 0o600))
	o.host.Run("/usr/sbin/bgpd", "-n", "-f", o.config)
	o.daemon.Start()
	l.Wait("OpenBGPD to start", func() error {
		_, err := o.ask("show summary")
		return err
	})
}

func (o *openBGPD) kill() { o.daemon.Kill() }

func (o *openBGPD) ask(command string) (string, error) {
	return o.host.Try("bgpctl", append([]string{"-s", o.socket}, strings.Fields(command)...)...)
}

func (o *openBGPD) routes(prefix netip.Prefix) (routes []Route, err error) {
	text, err := o.ask("-j show rib detail " + prefix.String())
	if err != nil {
		return nil, err
	}
	var answer struct {
		RIB []struct {
			Prefix      netip.Prefix
			ASPath      string
			NextHop     netip.Addr `json:"exit_nexthop"`
			LocalPref   int
			Communities []string
		}
	}
	if err := json.Unmarshal([]byte(text), &answer); err != nil {
		return nil, fmt.Errorf("%w in:\n%s", err, text)
	}
	for _, path := range answer.RIB {
		if path.Prefix == prefix {
			routes = append(routes, Route{path.NextHop, path.ASPath, sortedWords(path.Communities), path.LocalPref})
		}
	}
	return routes, nil
}
