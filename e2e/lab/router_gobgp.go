package lab

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
)

// goBGP is GoBGP's own daemon. It installs no route in the kernel.
type goBGP struct {
	host   *Host
	config string
	daemon *Process
}

func newGoBGP(h *Host, folder string) *goBGP {
	config := filepath.Join(folder, "gobgpd.toml")
	return &goBGP{h, config, h.Process("gobgpd", "gobgpd", "-f", config, "--log-plain", "--pprof-disable")}
}

func (g *goBGP) start(config string) {
	l := g.host.lab
	l.t.Helper()
	l.must(os.WriteFile(g.config, []byte(config), 0o600))
	g.daemon.Start()
	l.Wait("GoBGP to start", func() error {
		_, err := g.ask("global")
		return err
	})
}

func (g *goBGP) kill() { g.daemon.Kill() }

func (g *goBGP) ask(command string) (string, error) {
	return g.host.Try("gobgp", strings.Fields(command)...)
}

type goBGPAttribute struct {
	Type        int
	NextHop     netip.Addr
	ASPaths     []struct{ ASNs []uint32 } `json:"as_paths"`
	Communities []uint32
	Value       json.RawMessage
}

func (g *goBGP) routes(prefix netip.Prefix) (routes []Route, err error) {
	text, err := g.ask(fmt.Sprintf("--json global rib -a %s %s", familyName(prefix), prefix))
	if err != nil {
		return nil, err
	}
	var table map[string][]struct{ Attrs []goBGPAttribute }
	if err := json.Unmarshal([]byte(text), &table); err != nil {
		return nil, fmt.Errorf("%w in:\n%s", err, text)
	}
	for _, path := range table[prefix.String()] {
		route := Route{LocalPref: 100}
		for _, attribute := range path.Attrs {
			if err := attribute.addTo(&route); err != nil {
				return nil, fmt.Errorf("%w in:\n%s", err, text)
			}
		}
		routes = append(routes, route)
	}
	return routes, nil
}

func (a goBGPAttribute) addTo(route *Route) error {
	const localPref = 5
	switch {
	case a.NextHop.IsValid():
		route.NextHop = a.NextHop
	case len(a.ASPaths) > 0:
		route.ASPath = strings.Trim(fmt.Sprint(a.ASPaths[0].ASNs), "[]")
	case len(a.Communities) > 0:
		var words []string
		for _, c := range a.Communities {
			words = append(words, fmt.Sprintf("%d:%d", c>>16, c&0xffff))
		}
		route.Communities = sortedWords(words)
	case a.Type == localPref:
		return json.Unmarshal(a.Value, &route.LocalPref)
	}
	return nil
}
