package controller_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// controllerWrites returns the controller's writes since some time, but for those to its Lease.
func controllerWrites(l *lab.Lab, since time.Time) []lab.Request {
	return slices.DeleteFunc(l.API.Requests(), func(r lab.Request) bool {
		return r.Account != "controller" || !r.IsWrite() || r.Resource == "leases" || r.Time.Before(since)
	})
}

// waitControllerIdle waits until the controller has written nothing for a while, and returns since when.
func waitControllerIdle(l *lab.Lab) (since time.Time) {
	l.Wait("the controller to stop writing", func() error {
		// The history is written up to 3 s after what it tells of.
		since = time.Now().Add(-4 * time.Second)
		if writes := controllerWrites(l, since); len(writes) > 0 {
			return fmt.Errorf("it wrote %+v", writes)
		}
		return nil
	})
	return since
}

const everyKind = `
{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: one}, spec: {addresses: [10.77.0.200-209]}}
---
{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: one}}
---
{apiVersion: metallb.io/v1beta1, kind: BGPAdvertisement, metadata: {name: one}, spec: {communities: [quiet]}}
---
{apiVersion: metallb.io/v1beta1, kind: Community, metadata: {name: one},
  spec: {communities: [{name: quiet, value: "65000:1"}]}}
---
{apiVersion: metallb.io/v1beta1, kind: BFDProfile, metadata: {name: one}, spec: {}}
---
apiVersion: metallb.io/v1beta1
kind: BGPPeer
metadata: {name: one}
spec: {myASN: 64512, peerASN: 64513, peerAddress: 10.77.0.1, bfdProfile: one}
`

const addressPoolCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: addresspools.metallb.io}
spec:
  group: metallb.io
  scope: Namespaced
  names: {kind: AddressPool, plural: addresspools}
  versions: [{name: v1alpha1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestConfigurationGetsVerdicts(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0))
	const labelled = `fairlead.io/config: "true"`
	shipped := "---" + everyKind + lab.ConfigMapWith("pools", labelled, "pools.yaml",
		lab.AddressPool("mapped", "addresses: [10.77.0.220-229], autoAssign: false"))

	l.Story(t, "kubectl wait works on every kind, and kubectl diff stays empty", func(t *testing.T) {
		l.Apply(shipped)
		l.Kubectl("wait", "-n", l.Namespace, "--for=condition=Ready", "--timeout="+lab.Patience.String(),
			"ipaddresspool/one", "l2advertisement/one", "bgpadvertisement/one", "community/one",
			"bfdprofile/one", "bgppeer/one")
		l.WaitEvent("ConfigMap", "pools", "Valid")
		l.WaitHolds(l.Service("web", lab.IPv4Only()), "10.77.0.200")
		l.WaitHolds(l.Service("mapped", lab.IPv4Only(), lab.FromPool("mapped")), "10.77.0.220")
		l.WaitCounts("one", "assigned 1+0, available 9+0")
		if _, err := l.TryKubectl(shipped, "diff", "-n", l.Namespace, "-f", "-"); err != nil {
			t.Fatal(err)
		}
	})
	l.Story(t, "an idle controller writes nothing, and nor does a restarted one", func(*testing.T) {
		l.Service("pending", lab.IPv6Only()).WaitEvent("AllocationFailed")
		since := waitControllerIdle(l)
		l.Controller.Restart()
		l.Holds(2*time.Second, "no writes", func() error {
			if writes := controllerWrites(l, since); len(writes) > 0 {
				return fmt.Errorf("the controller wrote %+v", writes)
			}
			return nil
		})
	})
	l.Story(t, "a pool edited into an error stays in force, also across a restart", func(*testing.T) {
		l.Apply(lab.AddressPool("one", "addresses: [10.77.0.200-10.77.0.290]"))
		l.WaitVerdict(lab.Pools, l.Namespace, "one", "False", "10.77.0.290", "previous valid version")
		l.WaitEvent("IPAddressPool", "one", "10.77.0.290")
		l.Controller.Restart()
		l.WaitHolds(l.Service("later", lab.IPv4Only()), "10.77.0.201")
		l.ApplyPool("one", "addresses: [10.77.0.200-209]")
	})
	l.Story(t, "a mistake in a ConfigMap, and the old formats, get Events", func(t *testing.T) {
		l.Apply(lab.ConfigMapWith("more", labelled, "more.yaml", lab.AddressPool("more", "addresses: [nonsense]")) +
			lab.ConfigMapWith("config", "", "config",
				"address-pools: [{name: old, protocol: layer2, addresses: [10.77.0.240/28]}]") +
			"---" + addressPoolCRD)
		if event := l.WaitEvent("ConfigMap", "more", "more.yaml", "nonsense"); event.Type != corev1.EventTypeWarning {
			t.Fatalf("the Event is %s", event.Type)
		}
		l.WaitEvent("ConfigMap", "config", "fairlead convert")
		l.Kubectl("wait", "--for=condition=Established", "crd/addresspools.metallb.io")
		l.Wait("the API server to take an AddressPool", func() error {
			_, err := l.TryKubectl("---\n{apiVersion: metallb.io/v1alpha1, kind: AddressPool, metadata: {name: old}, "+
				"spec: {protocol: layer2, addresses: [10.77.0.240/28]}}",
				"apply", "-n", l.Namespace, "-f", "-")
			return err
		})
		// It would otherwise take up to half a minute to look.
		l.Controller.Restart()
		l.WaitEvent("AddressPool", "old", "fairlead convert")
	})
	l.Story(t, "a CRD that is deleted takes no configuration with it", func(*testing.T) {
		l.Kubectl("delete", "crd", "ipaddresspools.metallb.io")
		l.Controller.WaitLog("missing CRD", "ipaddresspools.metallb.io")
		l.WaitHolds(l.Service("last", lab.IPv4Only()), "10.77.0.202")
	})
}

func TestEditingPoolsRenumbersOnlyOnRequest(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0), lab.NoRoles())
	// This is how MetalLB leaves a Service.
	adopted := l.Service("adopted", lab.IPv4Only(), lab.Annotated(allocatedFrom, "attic"))
	l.Kubectl("patch", "service", adopted.Name, "--subresource=status", "-p",
		`{"status":{"loadBalancer":{"ingress":[{"ip":"10.77.0.207"}]}}}`)
	named := l.Service("named", lab.IPv4Only(), lab.FromPool("attic"))

	l.Story(t, "a Service that MetalLB served is adopted, even before its pool is there", func(t *testing.T) {
		l.StartRoles()
		adopted.WaitCondition("10.77.0.207 is in no pool")
		l.ApplyPool("attic", "addresses: [10.77.0.200-209]")
		adopted.WaitCondition("NoAdvertisement")
		l.WaitHolds(named, "10.77.0.200")
		l.WaitHolds(adopted, "10.77.0.207")
		if got := adopted.Get().Annotations; len(got) != 1 || got[allocatedFrom] != "attic" {
			t.Fatalf("its annotations are %v", got)
		}
	})
	l.Story(t, "moving a pool strands its Services, also across a restart", func(*testing.T) {
		l.ApplyPool("attic", "addresses: [10.77.0.220-229]")
		named.WaitEvent("Stranded", "10.77.0.200")
		adopted.WaitCondition("10.77.0.207 is stranded")
		l.Controller.Restart()
		l.WaitHolds(l.Service("new", lab.IPv4Only()), "10.77.0.220")
		l.WaitHolds(named, "10.77.0.200")
		l.WaitHolds(adopted, "10.77.0.207")
	})
	l.Story(t, "a new request moves one", func(*testing.T) {
		l.Kubectl("annotate", "service", adopted.Name, "metallb.io/address-pool=attic")
		l.WaitHolds(adopted, "10.77.0.221")
	})
	l.Story(t, "renumber-stranded moves the rest", func(*testing.T) {
		l.Controller.Restart("--renumber-stranded")
		l.WaitHolds(named, "10.77.0.222")
		named.WaitEvent("ClearAssignment", "10.77.0.200")
	})
	l.Controller.Restart()
	testRivals(t, l)
}
