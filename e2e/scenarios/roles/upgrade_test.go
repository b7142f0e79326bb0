package roles_test

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// releaseLab is a cluster that has run on a release for a while, and so holds what that release stores.
type releaseLab struct {
	*lab.Lab
	router *lab.Router
	// The pool of stranded has been moved away from its addresses, which only the stored state still explains.
	web, local, stranded, routed *lab.Service
}

const routedPeer = "myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, dualStackAddressFamily: true, " +
	"enableGracefulRestart: true"

func newReleaseLab(t *testing.T, release string) *releaseLab {
	// The release's requests are kept out of the audit. A restart fits into the default Lease, but on a busy machine
	// not by enough.
	l := lab.New(t, lab.Nodes(2), lab.Running(lab.Revision(t, release)), lab.ExpectDenials(),
		lab.SpeakerFlags("--lease-duration=60s"))
	r := &releaseLab{Lab: l, router: l.Gateway.AddRouter(lab.BIRD)}
	r.router.Start(r.router.Documented("two nodes"))
	l.Apply(lab.L2Pool("lan", "10.77.0.200-10.77.0.209, fd77::200-fd77::209") +
		lab.L2Pool("old", "10.77.0.220, fd77::220") + lab.L2Advertisement("lan", "ipAddressPools: [lan, old]") +
		lab.L2Pool("routed", "10.77.8.1, fd77:8::1") + lab.BGPObject("BGPPeer", "router", routedPeer) +
		lab.BGPObject("BGPAdvertisement", "routed", "ipAddressPools: [routed]"))
	r.web, r.stranded = l.Service("web", lab.FromPool("lan")), l.Service("stranded", lab.FromPool("old"))
	r.routed = l.Service("routed", lab.FromPool("routed"))
	// With this one each node owns an address, so that old and new speakers each stand in for the other.
	r.local = l.Service("local", lab.FromPool("lan"), lab.Local(l.Owner(r.web).Others()[0]))
	r.stranded.WaitReady()
	l.Apply(lab.L2Pool("old", "10.77.0.230, fd77::230"))
	r.stranded.WaitEvent("Stranded", "10.77.0.220")
	l.Wait("the release to store the stranded address", func() error {
		state, err := l.TryKubectl("", "get", "-n", l.Namespace, "configmap/fairlead-state", "-o", "yaml")
		if err == nil && !strings.Contains(state, "10.77.0.220") {
			err = fmt.Errorf("it has stored:\n%s", state)
		}
		return err
	})
	r.router.WaitReaches(r.routed, l.Nodes...)
	return r
}

// The roles are replaced one after another, and after each no user could have noticed.
func TestUpgradeFromTheLastRelease(t *testing.T) {
	t.Parallel()
	r := newReleaseLab(t, lab.LastRelease)
	unchanged := r.watchServices(t)
	next := lab.Checkout()
	r.Build = next
	r.Install()
	first, second := r.Nodes[0], r.Nodes[1]
	// The controller comes in the middle, so that each version of it meets the other version's speaker.
	for _, role := range []*lab.Role{first.Speaker, r.Controller, second.Speaker} {
		role.Restart()
		if running, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", role.PID())); running != next.Binary {
			t.Fatalf("the restarted role runs %q (error: %v)", running, err)
		}
		unchanged()
	}

	r.Story(t, "none of the release's nftables rules is left", func(t *testing.T) {
		rules := first.Run("nft", "list", "ruleset")
		if strings.Contains(rules, "set moved") || strings.Contains(rules, "chain ping-output") {
			t.Errorf("the rules are:\n%s", rules)
		}
	})
	r.Story(t, "the stranded Service is still known to be so", func(*testing.T) {
		r.stranded.WaitCondition("10.77.0.220 is stranded")
	})
	r.Story(t, "a new Service is served, and gets no address that is held", func(*testing.T) {
		fresh := r.Service("fresh", lab.FromPool("lan"))
		r.WaitHolds(fresh, "10.77.0.202", "fd77::202")
		fresh.WaitReady()
		r.Client.Fetch(fresh)
		r.WaitPrints("fairlead status --wait", 0, `^default/fresh `, `^default/stranded `)
		unchanged()
	})
	r.Story(t, "the stranded address fails over", func(*testing.T) {
		owner := r.Owner(r.stranded)
		r.WaitWatched(owner.NIC)
		r.WaitProxied(r.stranded)
		meter := r.Client.MeterOutage(r.stranded)
		owner.PowerOff()
		meter.MustRecoverWithin(lab.FailoverLimit)
	})
}

func TestWhatTheFirstReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	r := newReleaseLab(t, lab.FirstRelease)
	held := map[*lab.Service][]netip.Addr{}
	for _, s := range []*lab.Service{r.web, r.local, r.stranded, r.routed} {
		held[s] = s.Addresses()
	}
	r.Build = lab.Checkout()
	r.Install()
	for _, role := range []*lab.Role{r.Controller, r.Nodes[0].Speaker, r.Nodes[1].Speaker} {
		role.Restart()
	}
	r.Service("fresh", lab.FromPool("lan")).WaitReady()
	r.stranded.WaitCondition("10.77.0.220 is stranded")
	for s, addresses := range held {
		s.WaitReady()
		if now := s.Addresses(); !slices.Equal(now, addresses) {
			t.Errorf("Service %s went from %v to %v", s.Name, addresses, now)
		}
	}
}

// watchServices opens connections to every Service. The function that it returns fails the test if one has broken
// since, or if an address has changed, moved or lost a route, however briefly.
func (r *releaseLab) watchServices(t *testing.T) (unchanged func()) {
	services := []*lab.Service{r.web, r.local, r.stranded, r.routed}
	addresses, owners := map[string][]netip.Addr{}, map[*lab.Service]*lab.Node{}
	var connections []*lab.Connections
	for _, s := range services {
		s.WaitReady()
		r.WaitProxied(s)
		addresses[s.Name] = s.Addresses()
		connections = append(connections, r.Client.Dial(s))
		if s != r.routed {
			owners[s] = r.Owner(s)
			r.WaitWatched(owners[s].NIC)
		}
	}
	wire, routes := r.LAN.Capture(), r.router.LogRoutes(r.routed.Addresses()...)
	versions := r.watchVersions(t)
	return func() {
		t.Helper()
		for s, owner := range owners {
			r.WaitWatched(owner.NIC)
			wire.MustNotHaveMoved(s, owner)
		}
		for _, node := range r.Nodes {
			node.WaitEstablished("router")
		}
		for i, s := range services {
			s.WaitReady()
			r.Client.Fetch(s)
			connections[i].MustEcho()
		}
		for _, change := range routes.Changes() {
			if len(change.NextHops) != len(r.Nodes) {
				t.Fatalf("a route was withdrawn: %v", routes.Changes())
			}
		}
		for _, version := range versions() {
			if want, known := addresses[version.Name]; known && !slices.Equal(lab.IngressOf(version), want) {
				t.Fatalf("Service %s went from %v to %v", version.Name, want, lab.IngressOf(version))
			}
		}
	}
}

// watchVersions returns a function that gives every version of every Service from now on.
func (r *releaseLab) watchVersions(t *testing.T) func() []*corev1.Service {
	// Asked for the very latest, the API server would wait for news from etcd that this version never sends.
	fromCache := metav1.ListOptions{ResourceVersion: "0"}
	changes, err := r.Kube.CoreV1().Services(metav1.NamespaceDefault).Watch(t.Context(), fromCache)
	if err != nil {
		t.Fatal(err)
	}
	var versions []*corev1.Service
	return func() []*corev1.Service {
		t.Helper()
		for {
			select {
			case change := <-changes.ResultChan():
				service, ok := change.Object.(*corev1.Service)
				if !ok {
					t.Fatalf("the watch of the Services ended with %v", change)
				}
				versions = append(versions, service)
			case <-time.After(100 * time.Millisecond):
				return versions
			}
		}
	}
}
