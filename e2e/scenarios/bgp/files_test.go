package bgp_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// fileLab tries BGP configuration as people write it, one file at a time.
type fileLab struct {
	*lab.Lab
	router       *lab.Router
	birch, cedar *lab.Node
	web          *lab.Service
}

const bgpFiles = "internal/config/testdata/configs/"

func TestBGPFilesAsPeopleWriteThem(t *testing.T) {
	withEachRouter(t, func(t *testing.T, kind lab.RouterKind) {
		l := lab.New(t, lab.Nodes(2), lab.NoKubeProxy())
		f := &fileLab{Lab: l, router: l.Gateway.AddRouter(kind), birch: l.Nodes[0], cedar: l.Nodes[1]}
		f.birch.Label("node-role.kubernetes.io/control-plane", "")
		f.router.Start(configOf(kind, []neighbor{{address: f.birch.IPv4, bfd: true}, {address: f.cedar.IPv4}}))

		f.try(t, "bgppeer-v1beta1", f.holdTimeIs(15))
		f.try(t, "bgppeer-exported-zero-values", f.holdTimeIs(90))
		f.try(t, "bgppeer-holdtime-no-unit", func(t *testing.T) {
			f.holdTimeIs(90)(t)
			f.birch.WaitPeerError("spare", "10.77.0.2:179 refused")
		})
		f.try(t, "legacy-configmap-bgp", f.holdTimeIs(120))
		f.try(t, "bgppeer-same-router-per-node", func(*testing.T) {
			waitBGPStatuses(l, f.web, "birch: uplink-birch", "cedar: uplink-cedar")
			f.waitRoutes(l.Nodes...)
		})
		f.try(t, "bgppeer-selector-without-values", func(*testing.T) {
			waitBGPStatuses(l, f.web, "cedar: uplink")
			f.waitRoutes(f.cedar)
		})
		f.try(t, "community-alias", func(*testing.T) {
			route := routeVia(f.birch.IPv4, "64601")
			route.Communities = "64601:700 65535:65282"
			f.router.WaitRoute(lab.HostPrefix(f.web.Addresses()[0]), route)
		})
		f.try(t, "bgppeer-missing-bfd-profile", f.bfdStartsLate)
		f.try(t, "bfd-echo-with-multihop", func(*testing.T) {
			f.waitRoutes(l.Nodes...)
			f.birch.WaitBFD("uplink", "Down", "echoMode is not in use")
		})
		f.try(t, "bgp-secret-trailing-newline", f.passwordIsUsedAsGiven)

		for name, field := range map[string]string{
			"bgppeer-quoted-asn":                "spec.myASN",
			"bgpadvertisement-wrong-case-field": "spec.localpref",
		} {
			_, err := l.TryKubectl("", "apply", "--dry-run=server", "-f", lab.Path(bgpFiles+name+".yaml"))
			if err == nil || !strings.Contains(err.Error(), field) {
				t.Errorf("applying %s gave %v, want a refusal of %s", name, err, field)
			}
		}
	})
}

func (f *fileLab) try(t *testing.T, name string, check func(t *testing.T)) {
	f.Story(t, name, func(t *testing.T) {
		data, err := os.ReadFile(lab.Path(bgpFiles + name + ".yaml"))
		if err != nil {
			t.Fatal(err)
		}
		documents := string(data)
		if strings.HasPrefix(name, "legacy") {
			documents = f.Fairlead("convert", lab.Path(bgpFiles+name+".yaml"))
		}
		f.Apply(documents)
		f.web = f.Service("web", lab.IPv4Only())
		check(t)
		f.Delete(documents)
		f.waitRoutes()
		f.web.Delete()
	})
}

func (f *fileLab) waitRoutes(nodes ...*lab.Node) {
	addr := f.web.Addresses()[0]
	f.Wait("the routes", func() error {
		return f.router.HasNextHops(lab.HostPrefix(addr), lab.NextHops(addr, nodes...)...)
	})
}

func (f *fileLab) holdTimeIs(seconds int) func(*testing.T) {
	return func(*testing.T) {
		f.waitRoutes(f.Nodes...)
		f.router.WaitNeighbor(f.birch.IPv4, lab.Neighbor{RouterID: f.birch.IPv4, HoldSeconds: seconds})
		f.web.WaitReady()
	}
}

func (f *fileLab) bfdStartsLate(t *testing.T) {
	f.waitRoutes(f.Nodes...)
	kept := keepsSessions(t, f.router)
	profile := lab.BGPObject("BFDProfile", "quick", lab.PatientBFD)
	f.Apply(profile)
	f.router.WaitBFD(f.birch.IPv4, lab.PatientBFDMillis)
	kept()
	f.Delete(profile)
}

func (f *fileLab) passwordIsUsedAsGiven(*testing.T) {
	// The router has the password without the newline.
	f.router.Change(configOf(f.router.Kind, []neighbor{{address: f.birch.IPv4, password: "fixture-only"}}))
	f.birch.WaitPeerError("uplink", "another password")
	f.Holds(3*time.Second, "no route", func() error {
		return f.router.HasNextHops(lab.HostPrefix(f.web.Addresses()[0]))
	})
	f.Kubectl("-n", f.Namespace, "patch", "secret", "uplink-key", "-p", `{"stringData":{"password":"fixture-only"}}`)
	f.waitRoutes(f.birch)
}
