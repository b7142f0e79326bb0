package migrate

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/internal/cli/observe"
)

// migrateAndTell returns all that a migration says, and what it has recorded of MetalLB.
func (c *fakeCluster) migrateAndTell() (m *Migration, told string) {
	c.t.Helper()
	m, backup := c.plan()
	var lines []string
	err := m.Run(c.t.Context(), func(line string) { lines = append(lines, line) })
	recorded, _ := os.ReadFile(filepath.Join(backup, announcementsFile)) // A run may end before it is written.
	return m, fmt.Sprintf("%s\n%sunheard: %v\nerror: %v", strings.Join(lines, "\n"), recorded, m.Unheard, err)
}

const succeeded = "error: <nil>"

// In each case the Service is Ready afterwards, and birch's speaker says that it answers.
func TestOnlyTheWireShowsThatAnAddressIsAnswered(t *testing.T) {
	const silent = "Fairlead's is not, for 192.0.2.241 of Service shop/web, on "
	// A wire lists who is heard by whom, as in "cedar eth0 birch": cedar hears birch on eth0.
	for name, test := range map[string]struct {
		before, after []string
		ad            string
		offSubnet     bool
		want          []string
	}{
		"as before": {
			before: []string{"cedar eth0 birch"}, after: []string{"cedar eth0 birch"},
			want: []string{"layer 2 from birch (heard)", "unheard: []", succeeded},
		},
		"by the node that listened": {
			before: []string{"cedar eth0 birch"}, after: []string{"birch eth0 cedar"}, want: []string{succeeded},
		},
		"by nobody": {before: []string{"cedar eth0 birch"}, want: []string{silent + "eth0 of node cedar"}},
		"by another host": {
			before: []string{"cedar eth0 birch"}, after: []string{"cedar eth0 printer"}, want: []string{silent},
		},
		"on another link": {
			before: []string{"cedar eth0 birch"}, after: []string{"cedar eth1 birch"}, want: []string{silent},
		},
		"no longer off its subnet": {
			before: []string{"cedar eth0 birch", "cedar eth1 birch"}, after: []string{"cedar eth0 birch"},
			want: []string{"warning: Node/cedar", "on eth1, which is not on", succeeded},
		},
		"no longer on a link that is named": {
			before: []string{"cedar eth0 birch", "cedar eth1 birch"}, after: []string{"cedar eth0 birch"},
			ad: "interfaces: [eth0, eth1]", want: []string{silent + "eth1"},
		},
		"on one link less, with no subnet to go by": {
			before: []string{"cedar eth1 birch", "cedar eth2 birch"}, after: []string{"cedar eth1 birch"},
			offSubnet: true, want: []string{silent + "eth2"},
		},
		"where no node could hear MetalLB": {want: []string{"(presumed)", "unheard: [192.0.2.241]", succeeded}},
	} {
		t.Run(name, func(t *testing.T) {
			withMetalLB(t, func(t *testing.T, c *fakeCluster) {
				c.add(metalLBObject("L2Advertisement", "more", test.ad))
				c.wire = func(node string, afterwards bool, report *observe.Report) {
					if test.offSubnet {
						report.Subnets = nil
					}
					for _, line := range map[bool][]string{false: test.before, true: test.after}[afterwards] {
						if words := strings.Fields(line); words[0] == node {
							hear(report, words[2], words[1])
						}
					}
				}
				before, began := withoutPods(c.contents()), time.Now()
				m, told := c.migrateAndTell()
				wantAll(t, told, test.want...)
				if !slices.Contains(test.want, succeeded) && (!m.RolledBack || withoutPods(c.contents()) != before) {
					t.Errorf("MetalLB is not back:\n%s", told)
				}
				if took := time.Since(began); took > 30*time.Second {
					t.Errorf("an address may have been dark for %v", took)
				}
			})
		})
	}
}

// MetalLB goes on with its last valid configuration, so the objects need not say what it does.
func TestLossThatOnlyTheWireShowsIsRefusedBeforeAnyChange(t *testing.T) {
	for force, want := range map[bool][]string{
		false: {"error: Service/shop/web: 192.0.2.241 has an answer on layer 2 from node birch", "step 3 failed"},
		true:  {"warning: Service/shop/web", succeeded},
	} {
		withMetalLB(t, func(t *testing.T, c *fakeCluster) {
			ads := resourceOf(new(inventory).storedKind("L2Advertisement"))
			must(t, c.Tracker().Delete(ads, "metallb-system", "lan"))
			c.add(metalLBObject("L2Advertisement", "lan", "nodeSelectors: [{matchLabels: {no: node}}]"))
			c.force, c.verdict = force, `status: "False", reason: NoEligibleNode`
			before := c.contents()
			m, told := c.migrateAndTell()
			wantAll(t, told, want...)
			if !force && (m.Begun || c.contents() != before) {
				t.Errorf("the cluster has changed to:\n%s", c.contents())
			}
		})
	}
}

func TestRoutesThatWereSentMustBeAgain(t *testing.T) {
	const (
		up      = "state: Established, families: [IPv4], prefixesSent: 1"
		sending = `{apiVersion: metallb.io/v1beta1, kind: ServiceBGPStatus,
  metadata: {name: bgp, namespace: metallb-system, managedFields: [{manager: fairlead-speaker}]},
  status: {node: birch, serviceNamespace: shop, serviceName: web, peers: [router]}}`
		noRoute = "had the route 192.0.2.241/32 from birch to router, and no session carries one"
	)
	for name, test := range map[string]struct {
		router, peer, reports string
		want                  []string
	}{
		"as before": {
			"192.0.2.1:179", up, sending, []string{"(heard), 192.0.2.241/32 from birch to router\n", succeeded},
		},
		"the session stays down": {
			"192.0.2.1:179", "state: Active, lastError: wrong ASN", sending,
			[]string{"node birch had a session with BGPPeer router, and has none now (wrong ASN)", "MetalLB is back"},
		},
		"it sends nothing":          {"192.0.2.1:179", strings.Replace(up, "1", "0", 1), sending, []string{noRoute}},
		"it sends other Services":   {"192.0.2.1:179", up, "", []string{noRoute}},
		"it carries another family": {"192.0.2.1:179", strings.Replace(up, "4", "6", 1), sending, []string{noRoute}},
		"MetalLB had no session either": {
			"192.0.2.2:179", "state: Active", "", []string{"no node has a session with it", "(heard)\n", succeeded},
		},
	} {
		t.Run(name, func(t *testing.T) {
			withMetalLB(t, func(t *testing.T, c *fakeCluster) {
				c.add(metalLBObject("BGPAdvertisement", "all", ""))
				c.speaker, c.reports = c.speaker+", peers: [{name: router, "+test.peer+"}]", test.reports
				c.wire = func(node string, afterwards bool, report *observe.Report) {
					if birchAnswers(node, afterwards, report); node == "birch" {
						report.Sessions = []observe.Session{{Router: netip.MustParseAddrPort(test.router)}}
					}
				}
				_, told := c.migrateAndTell()
				wantAll(t, told, test.want...)
			})
		})
	}
}

func TestNothingChangesIfTheNodesCannotBeHeardUnlessForced(t *testing.T) {
	for force, want := range map[bool][]string{
		false: {"step 3 failed: reading what node", "kubectl logs", "--force"},
		true:  {"by the speakers' reports alone", "unheard: [192.0.2.241]", succeeded},
	} {
		withMetalLB(t, func(t *testing.T, c *fakeCluster) {
			c.force, c.wire = force, nil
			before := c.contents()
			_, told := c.migrateAndTell()
			if wantAll(t, told, want...); !force && c.contents() != before {
				t.Errorf("the cluster has changed to:\n%s", c.contents())
			}
		})
	}
}

func TestSecondRunHoldsFairleadToWhatTheFirstHeard(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		c.refuse = func(string) bool { return len(c.all(speakerKind)) > 0 }
		wantAll(t, fmt.Sprint(c.migrate()), "Putting MetalLB back failed too")
		c.refuse, c.wire = func(string) bool { return false }, func(string, bool, *observe.Report) {}
		_, told := c.migrateAndTell()
		wantAll(t, told, "Fairlead's is not, for 192.0.2.241", "MetalLB is back")
	})
}

func TestThreeNodesAroundTheOwnerAskForAnAddress(t *testing.T) {
	var nodes []corev1.Node
	for name, address := range map[string]string{
		"a": "10.0.2.1", "b": "10.0.1.2", "c": "10.0.3.1", "d": "10.0.1.1", "e": "10.0.2.2",
	} {
		node := corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: address}}}}
		node.Name = name
		nodes = append(nodes, node)
	}
	var m Migration
	// The second is shared, and the last is a node's own.
	for _, was := range []string{"10.0.1.9 d", "10.0.2.9 a", "10.0.2.9 a", "10.0.3.1 c"} {
		words := strings.Fields(was)
		m.before = append(m.before,
			served{addr: netip.MustParseAddr(words[0]), announcement: announcement{answering: words[1:]}})
	}
	const want = "map[a:[10.0.2.9] b:[10.0.1.9 10.0.2.9] c:[10.0.1.9] d:[10.0.1.9] e:[10.0.2.9]]"
	if got := fmt.Sprint(m.shareQuestions(nodes)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUndoKeepsFairleadsSpeakersWhileMetalLBRefusesTheConfiguration(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		before := withoutPods(c.contents())
		m, backup := c.plan()
		must(t, m.Run(t.Context(), quietly))
		undo := func() error { return c.planUndo(Options{Backup: backup}).Run(t.Context(), quietly) }
		c.metalLBLog = "starting\n" + `{"controller": "ConfigReconciler", "error": "no such profile"}` + "\n"
		wantAll(t, fmt.Sprint(undo()), `says "no such profile"`, "go on answering")
		wantAll(t, c.contents(), "component: "+ourReleasedComponent)

		c.metalLBLog += `{"controller": "ConfigReconciler", "event": "config reloaded"}
{"controller": "ConfigReconciler", "message": "cannot report", "error": "conflict"}
{"controller": "ServiceReconciler", "error": "conflict"}`
		must(t, undo())
		if after := c.contents(); withoutPods(after) != before || strings.Contains(after, ourReleasedComponent) {
			t.Errorf("the cluster has changed to:\n%s", after)
		}
	})
}

func TestSpeakersGiveUpTheirPortsWhateverTheirStrategy(t *testing.T) {
	set := newFakeCluster(t, onLayer2).parse(
		"{kind: DaemonSet, spec: {updateStrategy: {type: OnDelete}, template: {spec: {containers: [{args: [a]}]}}}}")
	removePorts(set)
	wantAll(t, fmt.Sprint(set.Object), "type:RollingUpdate", "maxUnavailable:33%", "[a --port=0 --health-probe-port=0]")
}
