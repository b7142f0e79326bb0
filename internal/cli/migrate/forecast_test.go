package migrate

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// town is a cluster of two nodes and one Service, for each case to change.
type town struct {
	tag, speaker string
	// These add to the node that has the Service's only pod.
	birchLabels, birchCondition string
	birchMetrics                string
	policy                      string
	objects                     []string
	force                       bool
}

const (
	excluded    = "node.kubernetes.io/exclude-from-external-load-balancers: ''"
	unavailable = `{type: NetworkUnavailable, status: "True"}`
)

var (
	onLayer2 = metalLBObject("L2Advertisement", "lan", "")
	toPeer   = metalLBObject("BGPPeer", "tor", "myASN: 1, peerASN: 1, peerAddress: 192.0.2.1")
)

func (w town) plan(t *testing.T) *Migration {
	t.Helper()
	documents := slices.Concat(w.objects, []string{
		metalLBObject("IPAddressPool", "lan", "addresses: [192.0.2.240/28]"),
		fmt.Sprintf("{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: speaker, namespace: metallb-system, "+
			"labels: {app: metallb, component: speaker}}, spec: {template: {spec: {containers: "+
			`[{name: speaker, image: "localhost/speaker:%s", %s}]}}}}`, w.tag, w.speaker),
		"{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {type: LoadBalancer, " +
			"externalTrafficPolicy: " + w.policy + "}, status: {loadBalancer: {ingress: [{ip: 192.0.2.241}]}}}",
		"{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web, namespace: shop, labels: " +
			"{kubernetes.io/service-name: web}}, addressType: IPv4, endpoints: [{nodeName: birch}]}",
	})
	for node, more := range map[string][2]string{"birch": {w.birchLabels, w.birchCondition}, "cedar": {}} {
		documents = append(documents,
			fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}}, "+
				`status: {conditions: [{type: Ready, status: "True"}, %s]}}`, node, more[0], more[1]),
			fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: metallb-system, "+
				"labels: {app: metallb, component: speaker}}, spec: {nodeName: %[1]s, "+
				"containers: [{ports: [{name: monitoring, containerPort: 7472}]}]}}", node))
	}
	in, err := install.New()
	must(t, err)
	c := newFakeCluster(t, strings.Join(documents, "\n---\n"))
	c.metrics = map[string]string{"birch:7472": w.birchMetrics}
	m, err := Plan(t.Context(), c, in, Options{Force: w.force})
	must(t, err)
	return m
}

// findings leaves out the warning that every migration with a peer gets.
func findings(problems []config.Problem) string {
	var lines []string
	for _, p := range problems {
		if p.Why.Reason != bgpGap {
			lines = append(lines, string(p.Why.Reason)+" "+p.Diagnostic())
		}
	}
	return strings.Join(lines, "\n")
}

func reportOf(kind, node string) string {
	return "{apiVersion: metallb.io/v1beta1, kind: " + kind + ", metadata: {name: x, namespace: metallb-system}, " +
		"status: {node: " + node + ", serviceNamespace: shop, serviceName: web}}"
}

func TestDryRunPredictsTheDifferences(t *testing.T) {
	l2, routed := []string{onLayer2}, []string{toPeer, metalLBObject("BGPAdvertisement", "all", "")}
	for name, test := range map[string]struct {
		town
		recorded string
		want     []string
	}{
		"none": {town{tag: "v0.16.1", policy: "Local", objects: l2}, "layer 2 from birch", nil},
		"an old release ignores the label, and so will Fairlead": {
			town{tag: "v0.13.9", birchLabels: excluded, policy: "Local", objects: l2}, "layer 2 from birch", nil,
		},
		"a new one does not": {
			town{tag: "v0.14.8", birchLabels: excluded, policy: "Local", objects: l2}, "not announced", nil,
		},
		"but its report counts for more": {
			town{
				tag: "v0.14.8", birchLabels: excluded, policy: "Local",
				objects: []string{onLayer2, reportOf("ServiceL2Status", "birch")},
			},
			"layer 2 from birch", []string{"GoesDark error: Service/shop/web", "from node birch", "--force"},
		},
		"and so does one of routes": {
			town{
				tag: "v0.15.2", birchLabels: excluded, policy: "Local",
				objects: append(routed, reportOf("ServiceBGPStatus", "birch")),
			},
			"192.0.2.241/32 from birch to its peers", []string{"GoesDark error"},
		},
		"a release with no reports tells by its metrics": {
			town{
				tag: "v0.13.9", policy: "Local",
				objects: []string{metalLBObject("L2Advertisement", "lan", "nodeSelectors: [{matchLabels: {a: b}}]")},
				birchMetrics: "# TYPE metallb_speaker_announced gauge\n" +
					`metallb_speaker_announced{ip="192.0.2.241",protocol="layer2",service="shop/web"} 1` + "\n",
			},
			"layer 2 from birch (as MetalLB reports)", []string{"GoesDark error", "L2Advertisement"},
		},
		"one router loses its only route": {
			town{
				tag: "v0.13.9", birchLabels: "rack: a", birchCondition: unavailable, policy: "Cluster",
				objects: append(routed, metalLBObject("BGPPeer", "rack",
					"myASN: 1, peerASN: 1, peerAddress: 192.0.2.2, nodeSelectors: [{matchLabels: {rack: a}}]")),
			},
			"from birch to rack", []string{"GoesDark error", "routes 192.0.2.241/32 from birch to rack, and no other"},
		},
		"an old release ignores NetworkUnavailable": {
			town{tag: "v0.13.9", birchCondition: unavailable, policy: "Local", objects: routed},
			"192.0.2.241/32 from birch to tor", []string{"GoesDark error", "the routes 192.0.2.241/32 from birch"},
		},
		"forced": {
			town{tag: "v0.13.9", birchCondition: unavailable, policy: "Local", objects: l2, force: true},
			"layer 2 from birch", []string{"GoesDark warning"},
		},
		"another node can serve": {
			town{
				tag: "v0.14.8", birchLabels: excluded, policy: "Cluster",
				objects: []string{onLayer2, reportOf("ServiceL2Status", "birch")},
			},
			"layer 2 from birch", []string{"AddressMoves warning", "from node birch", "higher: cedar"},
		},
		"one node's route goes": {
			town{tag: "v0.13.9", birchCondition: unavailable, policy: "Cluster", objects: routed},
			"from cedar to tor", []string{"RoutesDiffer warning", "will go: 192.0.2.241/32 from birch to tor. "},
		},
		"a host route comes": {
			town{
				tag: "v0.16.1", policy: "Local",
				objects: []string{toPeer, metalLBObject("BGPAdvertisement", "all", "aggregationLength: 28")},
			},
			": 192.0.2.240/28 from birch to tor\n", []string{"RoutesDiffer warning", "new: 192.0.2.241/32 from birch"},
		},
	} {
		m := test.plan(t)
		wantProblem(t, name, findings(m.Problems), test.want...)
		wantAll(t, string(m.announcements()), "shop/web 192.0.2.241: ", test.recorded)
	}
}

func TestExcludeLabelIsIgnoredIfMetalLBsReleaseDid(t *testing.T) {
	newCRD := []string{"{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, " +
		"metadata: {name: servicel2statuses.metallb.io}}"}
	for _, test := range []struct {
		town
		want bool
	}{
		{town{tag: "v0.13.9"}, true}, {town{tag: "0.13.12-debian-11-r2"}, true}, {town{tag: "v0.14.3"}, false},
		{town{tag: "v0.14.8", speaker: "args: [--ignore-exclude-lb]"}, true},
		{town{tag: "local"}, true}, {town{tag: "local", objects: newCRD}, false},
	} {
		args := test.plan(t).install.Values.Speaker.ExtraArgs
		if (len(args) > 0) != test.want || len(args) > 1 {
			t.Errorf("%+v gives the arguments %v", test.town, args)
		}
	}
}

func TestEditedListOfExcludedInterfacesStopsTheMigration(t *testing.T) {
	const older = `docker.*, cbr.*, dummy.*, virbr.*, lxcbr.*, veth.*, lo, flannel.*, kube-ipvs.*, cni.*`
	newer := "^" + strings.NewReplacer(", lo,", ", ^lo$,", ", ", ", ^").Replace(older) + ", ^cali.*, ^lxc.*"
	for _, test := range []struct {
		list, ad string
		want     []string
	}{
		{older, "", nil},
		{newer, "", nil},
		{newer + ", ^eth1$", "", []string{"InterfacesDiffer error: ConfigMap/metallb-excludel2", "off ^eth1$"}},
		{newer + ", ^eth1$", "interfaces: [eth0]", nil},
		{newer + ", ^eth1$", "interfaces: [eth0, eth1]", []string{`off eth1, which L2Advertisement "lan" names`}},
		{strings.Replace(older, "virbr.*, ", "", 1), "", []string{"begin with virbr"}},
		{"{", "", []string{"not MetalLB's own list"}},
	} {
		list := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: metallb-system}, "+
			`data: {excludel2.yaml: "announcedInterfacesToExclude: [%s]"}}`, excludeListName, test.list)
		w := town{tag: "v0.16.1", objects: []string{list, metalLBObject("L2Advertisement", "lan", test.ad)}}
		wantProblem(t, test.list+" "+test.ad, findings(w.plan(t).Problems), test.want...)
	}
}

func TestBFDPortsThatFRRK8sKeepsAreNamed(t *testing.T) {
	objects := []string{
		onLayer2, metalLBObject("BFDProfile", "quick", ""),
		metalLBObject("BGPPeer", "tor", "myASN: 1, peerASN: 1, peerAddress: 192.0.2.1, bfdProfile: quick"),
	}
	for mode, want := range map[string][]string{"frr-k8s": {"BFDPortsTaken warning: BGPPeer/tor"}, "frr": nil} {
		w := town{tag: "v0.16.1", speaker: "env: [{name: METALLB_BGP_TYPE, value: " + mode + "}]", objects: objects}
		wantProblem(t, mode, findings(w.plan(t).Problems), want...)
	}
}

func TestArgoCDIsKnownWithoutItsAnnotation(t *testing.T) {
	c := newFakeCluster(t, onLayer2)
	for metadata, want := range map[string]bool{
		"labels: {app.kubernetes.io/instance: lb}":      true,
		"managedFields: [{manager: argocd-controller}]": true,
		"labels: {app: metallb}":                        false,
	} {
		got := managerOf(c.parse("{kind: DaemonSet, metadata: {"+metadata+"}}"), nil)
		if strings.Contains(got, "Argo CD") != want {
			t.Errorf("%s gives %q", metadata, got)
		}
	}
}

func TestServiceThatWasServedMustBeAgain(t *testing.T) {
	for _, cause := range []string{"NoBGPSession", "NoLocalEndpoint", "NoAdvertisement"} {
		withMetalLB(t, func(t *testing.T, c *fakeCluster) {
			c.verdict = `status: "False", reason: ` + cause
			before := withoutPods(c.contents())
			m, _ := c.plan()
			err := m.Run(t.Context(), quietly)
			wantAll(t, fmt.Sprint(err), "Service shop/web is not Ready ("+cause, "MetalLB is back")
			if after := withoutPods(c.contents()); after != before || !m.RolledBack {
				t.Errorf("the cluster has changed to:\n%s", after)
			}
		})
	}
}

func TestServiceThatWasNotServedIsOnlyNamed(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		must(t, c.Tracker().Delete(resourceOf(sliceKind), "shop", "web"))
		c.verdict = `status: "False", reason: NoLocalEndpoint`
		m, backup := c.plan()
		must(t, m.Run(t.Context(), quietly))
		recorded, err := os.ReadFile(filepath.Join(backup, announcementsFile))
		must(t, err)
		wantAll(t, fmt.Sprint(m.Idle, string(recorded)), "shop/web (NoLocalEndpoint)", "241: not announced")
	})
}

func (c *fakeCluster) planUndo(options Options) *Procedure {
	c.t.Helper()
	options.Timeout = time.Minute
	undo, err := PlanUndo(c.t.Context(), c, options)
	must(c.t, err)
	return undo
}

func TestUndoKeepsASpeakerRunningWhereverItIsCutShort(t *testing.T) {
	for cut, finished := 0, false; !finished; cut += 7 {
		withMetalLB(t, func(t *testing.T, c *fakeCluster) {
			before := withoutPods(c.contents())
			m, backup := c.plan()
			must(t, m.Run(t.Context(), quietly))
			c.writes = nil
			for _, limit := range []int{cut, -1} {
				c.refuse = func(write string) bool {
					isSpeaker := func(pod object) bool { return role(pod.GetLabels()) == "speaker" }
					if !slices.ContainsFunc(c.all(podKind), isSpeaker) {
						t.Fatalf("no speaker runs at %q, after %q", write, c.writes)
					}
					return len(c.writes) == limit
				}
				err := c.planUndo(Options{Backup: backup}).Run(t.Context(), quietly)
				if finished = finished || limit == cut && err == nil; limit < 0 {
					must(t, err)
				}
			}
			if after := c.contents(); withoutPods(after) != before || strings.Contains(after, install.NameLabel) {
				t.Errorf("cut at %d, the cluster has changed to:\n%s", cut, after)
			}
		})
	}
}

func TestUndoNamesPoolsThatMetalLBRefuses(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		m, backup := c.plan()
		must(t, m.Run(t.Context(), quietly))
		for entries, want := range map[string][]string{
			`10.0.0.1/24, 10.0.1.1 - 10.0.1.9, "fd00::1-fd00::9"`: nil,

			"10.0.0.7":                {"RefusedByMetalLB error: IPAddressPool/more", `"10.0.0.7" is neither`},
			"10.0.0.7-9":              {"is neither"},
			"auto":                    {"is neither"},
			"192.0.2.243-192.0.2.250": {`overlaps "192.0.2.240/30" of pool "lan"`},
		} {
			c.add(metalLBObject("IPAddressPool", "more", "addresses: ["+entries+"]"))
			wantProblem(t, entries, findings(c.planUndo(Options{Backup: backup}).Problems), want...)
			if forced := c.planUndo(Options{Backup: backup, Force: true}); config.Failed(forced.Problems) {
				t.Errorf("%s is refused even when forced", entries)
			}
			pools := resourceOf(new(inventory).storedKind("IPAddressPool"))
			must(t, c.Tracker().Delete(pools, "metallb-system", "more"))
		}
	})
}
