package controller_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// convertingPeerCRD has the outline of MetalLB's: two schemas, and a conversion webhook that nothing serves here.
const convertingPeerCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: bgppeers.metallb.io}
spec:
  group: metallb.io
  scope: Namespaced
  names: {kind: BGPPeer, plural: bgppeers}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1beta1, v1beta2]
      clientConfig: {service: {name: metallb-webhook-service, namespace: metallb-system, path: /convert}}
  versions:
  - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  - {name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
`

// oddButAccepted is at the edges of what MetalLB's schemas let through.
const oddButAccepted = `
{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: odd},
  spec: {addresses: [], serviceAllocation: {priority: -1}}}
---
{apiVersion: metallb.io/v1beta1, kind: BGPAdvertisement, metadata: {name: odd},
  spec: {aggregationLength: 99, aggregationLengthV6: -1, localPref: 4294967295}}
---
{apiVersion: metallb.io/v1beta1, kind: BGPPeer, metadata: {name: odd},
  spec: {myASN: 0, peerASN: 4294967295, peerAddress: "", peerPort: 0, holdTime: soon}}
---
{apiVersion: metallb.io/v1beta2, kind: BGPPeer, metadata: {name: bare}}
---
{apiVersion: metallb.io/v1beta1, kind: Community, metadata: {name: odd}, spec: {communities: [{}]}}
---
{apiVersion: metallb.io/v1beta1, kind: BFDProfile, metadata: {name: odd}, status: {}}
`

// refusedSamples has the words with which an apply fails. Every other sample is accepted.
var refusedSamples = map[string]string{
	"bgpadvertisement-wrong-case-field": `unknown field "spec.localpref"`,
	"bgppeer-quoted-asn":                "must be of type integer",
	"legacy-addresspool-v1alpha1":       `no matches for kind "AddressPool"`,
	"missing-document-separator":        `unknown field "spec.addresses"`,
}

func configSample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(lab.Path("internal/config/testdata/configs/" + name + ".yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func wantOutput(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(strings.Fields(got), " "), want) {
		t.Fatalf("want %q in\n%s", want, got)
	}
}

func TestTheCRDsNeedNoFairleadProcess(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0), lab.NoInstall())
	get := func(args ...string) string { return l.Kubectl(append([]string{"get", "-n", l.Namespace}, args...)...) }

	l.Story(t, "an apply over MetalLB's BGPPeer CRD ends its conversion webhook", func(t *testing.T) {
		l.Apply(convertingPeerCRD)
		l.Install()
		wantOutput(t, get("crd/bgppeers.metallb.io", "-o", "jsonpath={.spec.conversion}"), `{"strategy":"None"}`)
		l.Kubectl("wait", "--for=condition=Established", "--timeout="+lab.Patience.String(), "crd", "--all")
	})
	l.Story(t, "a write through v1beta1 keeps the fields of v1beta2", func(t *testing.T) {
		// The server takes a moment to serve a CRD's new schema.
		l.Wait("the new schema", func() error {
			_, err := l.TryKubectl("---\n{apiVersion: metallb.io/v1beta2, kind: BGPPeer, metadata: {name: red}, "+
				"spec: {myASN: 1, vrf: red, passwordSecret: {name: key}}}",
				"apply", "-n", l.Namespace, "-f", "-")
			return err
		})
		l.Kubectl("patch", "-n", l.Namespace, "bgppeers.v1beta1.metallb.io/red", "--type=merge", "-p",
			`{"spec":{"peerASN":2}}`)
		wantOutput(t, get("bgppeer/red", "-o",
			"jsonpath={.apiVersion} {.spec.peerASN} {.spec.vrf} {.spec.passwordSecret.name} {.spec.peerPort}"),
			"metallb.io/v1beta2 2 red key 179")
	})
	l.Story(t, "what MetalLB's schemas took is taken, and gets its defaults", func(t *testing.T) {
		l.Apply("---" + oddButAccepted +
			"---\n{apiVersion: metallb.io/v1beta1, kind: BGPAdvertisement, metadata: {name: plain}, spec: {}}")
		wantOutput(t, get("ipaddresspool/odd", "-o", "jsonpath={.spec.autoAssign} {.spec.avoidBuggyIPs}"), "true false")
		wantOutput(t, get("bgpadvertisement/plain", "-o", "jsonpath={.spec}"),
			`{"aggregationLength":32,"aggregationLengthV6":128}`)
	})
	l.Story(t, "each sample is accepted or refused as its first line says", func(t *testing.T) {
		applyEverySample(t, l)
	})
	l.Story(t, "kubectl explains the fields", func(*testing.T) {
		l.Wait("the OpenAPI document", func() error {
			text, err := l.TryKubectl("", "explain", "ipaddresspool.spec.addresses")
			if err == nil && !strings.Contains(text, "192.0.2.10-20") {
				err = fmt.Errorf("kubectl says %s", text)
			}
			return err
		})
	})
}

// applyEverySample rehearses, since the samples reuse names. Those that should pass go in one run of kubectl.
func applyEverySample(t *testing.T, l *lab.Lab) {
	l.Kubectl("create", "namespace", "networking")
	paths, err := filepath.Glob(lab.Path("internal/config/testdata/configs/*.yaml"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	accepted := []string{"apply", "--dry-run=server"}
	for _, path := range paths {
		refusal, refused := refusedSamples[strings.TrimSuffix(filepath.Base(path), ".yaml")]
		if !refused {
			accepted = append(accepted, "-f", path)
		} else if _, err := l.TryKubectl("", "apply", "--dry-run=server", "-f", path); err == nil ||
			!strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: got %v, want %q", path, err, refusal)
		}
	}
	l.Kubectl(accepted...)
}
