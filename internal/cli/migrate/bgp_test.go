package migrate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

func metalLBObject(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: metallb.io/v1beta1, kind: %s, "+
		"metadata: {name: %s, namespace: metallb-system}, spec: {%s}}", kind, name, spec)
}

// otherCases are the errors that a case for one reason may meet besides.
var otherCases = []reason.Reason{config.MissingPassword, peerOffLink, familyNotCarried}

// problemsOf plans the migration of two nodes in different subnets, with a dual-stack pool that is advertised by BGP.
// It returns the problems that have one reason, a line each.
func problemsOf(t *testing.T, cause reason.Reason, speakerContainer string, documents ...string) string {
	t.Helper()
	node := func(name, address string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {rack: %[1]s}}, "+
			"status: {addresses: [{type: Hostname, address: %[1]s}, {type: InternalIP, address: %s}]}}", name, address)
	}
	c := newFakeCluster(t, strings.Join(slices.Concat(documents, []string{
		node("birch", "192.0.2.11"), node("cedar", "198.51.100.12"),
		"{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: speaker, namespace: metallb-system, " +
			"labels: {app: metallb, component: speaker}}, " +
			"spec: {template: {spec: {containers: [{name: speaker, " + speakerContainer + "}]}}}}",
		metalLBObject("IPAddressPool", "routed", `addresses: [203.0.113.0/28, "2001:db8:8::/120"]`),
		metalLBObject("BGPAdvertisement", "routed", "peers: [tor, tor6]"),
	}), "\n---\n"))
	in, err := install.New()
	must(t, err)
	m, err := Plan(t.Context(), c, in, Options{})
	must(t, err)
	var lines []string
	for _, p := range m.Problems {
		if p.Why.Reason == cause {
			lines = append(lines, p.Diagnostic())
		} else if p.Severity == config.Error && !slices.Contains(otherCases, p.Why.Reason) {
			t.Fatalf("the configuration is not valid: %s", p.Diagnostic())
		}
	}
	return strings.Join(lines, "\n")
}

// wantProblem checks for one problem with all the parts, or for none if there are no parts.
func wantProblem(t *testing.T, name, got string, parts ...string) {
	t.Helper()
	if (got == "") != (len(parts) == 0) || strings.Contains(got, "\n") {
		t.Errorf("%s: got %q, want %q", name, got, parts)
	}
	wantAll(t, got, parts...)
}

const (
	eBGP      = "myASN: 64601, peerASN: 64600, "
	onlyBirch = ", nodeSelectors: [{matchLabels: {rack: birch}}]"
)

func TestPeerThatMayBeOffLinkIsNamed(t *testing.T) {
	const far = "peerAddress: 10.9.9.9"
	for spec, want := range map[string][]string{
		eBGP + far:                                  {"error: BGPPeer/tor", "10.9.9.9 may be", "set ebgpMultiHop"},
		eBGP + "peerAddress: 192.0.2.1":             {`node "cedar" has no known address in 192.0.2.0/24`},
		"myASN: 1, dynamicASN: external, " + far:    {"ebgpMultiHop"},
		"myASN: 1, peerASN: 1, localASN: 2, " + far: {"right after the migration", "localASN makes the session eBGP"},

		eBGP + "peerAddress: 192.0.2.1" + onlyBirch: nil,
		eBGP + far + ", sourceAddress: 10.9.9.11":   nil,
		eBGP + far + ", ebgpMultiHop: true":         nil,
		eBGP + "interface: uplink":                  nil,
		"myASN: 1, peerASN: 1, " + far:              nil,
		"myASN: 1, peerASN: 2, localASN: 2, " + far: nil,
	} {
		wantProblem(t, spec, problemsOf(t, peerOffLink, "", metalLBObject("BGPPeer", "tor", spec)), want...)
	}
}

func TestSessionThatWouldLoseAFamilyIsNamed(t *testing.T) {
	speaker := func(mode, tag string) string {
		return fmt.Sprintf(`image: "localhost:5000/speaker%s", env: [{name: METALLB_BGP_TYPE, value: %s}]`, tag, mode)
	}
	peer := func(name, spec string) string { return metalLBObject("BGPPeer", name, eBGP+spec) }
	v4, v6 := peer("tor", "peerAddress: 192.0.2.1"), peer("tor6", `peerAddress: "2001:db8::1"`)
	const newCRD = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, " +
		"metadata: {name: bgppeers.metallb.io}, spec: {versions: [{schema: {dualStackAddressFamily: {}}}]}}"
	old, losesV6 := speaker("frr", ":v0.14.9"), []string{"error: BGPPeer/tor:", `IPv6 routes of pool "routed"`, "patch"}
	for name, test := range map[string]struct {
		speaker   string
		documents []string
		want      []string
	}{
		"an IPv4 session":           {old, []string{v4}, losesV6},
		"an IPv6 session":           {old, []string{v6}, []string{"BGPPeer/tor6", "IPv4 routes"}},
		"frr-k8s, repackaged":       {speaker("frr-k8s", ":0.14.8-debian-12-r3"), []string{v4}, losesV6},
		"no version, an old CRD":    {speaker("frr", ""), []string{v4}, losesV6},
		"no version, a new CRD":     {speaker("frr", ":main"), []string{v4, newCRD}, nil},
		"v0.15":                     {speaker("frr", ":v0.15.0"), []string{v4}, nil},
		"the native mode":           {speaker("native", ":v0.14.9"), []string{v4}, nil},
		"a session of each":         {old, []string{v4, v6}, nil},
		"disableMP":                 {old, []string{peer("tor", "peerAddress: 192.0.2.1, disableMP: true")}, nil},
		"a peer that hears of none": {old, []string{peer("other", "peerAddress: 192.0.2.1")}, nil},
	} {
		wantProblem(t, name, problemsOf(t, familyNotCarried, test.speaker, test.documents...), test.want...)
	}
}

func TestPasswordThatOnlyFRRK8sReadsIsNamed(t *testing.T) {
	const passthrough = "args: [--frrk8s-secret-passthrough], env: [{name: FRRK8S_NAMESPACE, value: frr}]"
	secret := func(namespace, password string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: " + namespace + "}, " +
			"data: {password: " + password + "}}"
	}
	peer := metalLBObject("BGPPeer", "tor", eBGP+"peerAddress: 192.0.2.1, passwordSecret: {name: key}")
	theirs, same, other := secret("frr", "b25l"), secret("metallb-system", "b25l"), secret("metallb-system", "dHdv")
	named := []string{"error: BGPPeer/tor", `Secret "key" of namespace frr`, "to namespace metallb-system"}
	wantProblem(t, "no copy", problemsOf(t, passwordElsewhere, passthrough, peer, theirs), named...)
	wantProblem(t, "a stale copy", problemsOf(t, passwordElsewhere, passthrough, peer, theirs, other), named...)
	wantProblem(t, "a true copy", problemsOf(t, passwordElsewhere, passthrough, peer, theirs, same))
	wantProblem(t, "no passthrough", problemsOf(t, passwordElsewhere, "args: [--frrk8s-namespace=frr]", peer, theirs))
}
