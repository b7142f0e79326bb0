package lab_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

var poolsResource = v1beta1.GroupVersion.WithResource("ipaddresspools")

// judgedObject has what the six kinds have in common, and a pool's counts.
type judgedObject struct {
	Metadata metav1.ObjectMeta           `json:"metadata"`
	Status   v1beta1.IPAddressPoolStatus `json:"status"`
}

func waitJudged(l *lab.Lab, resource schema.GroupVersionResource, namespace, name string, check func(judgedObject) error) {
	l.Wait("the status of "+resource.Resource+"/"+name, func() error {
		objects, err := lab.List[judgedObject](l, resource, "")
		i := slices.IndexFunc(objects, func(o judgedObject) bool { return o.Metadata.Namespace == namespace && o.Metadata.Name == name })
		if i < 0 {
			return fmt.Errorf("it is not there: %w", err)
		}
		return check(objects[i])
	})
}

// waitVerdict waits for a Ready condition on an object's present generation, whose status, reason and message have all
// the parts between them.
func waitVerdict(l *lab.Lab, resource schema.GroupVersionResource, namespace, name string, parts ...string) {
	waitJudged(l, resource, namespace, name, func(o judgedObject) error {
		c := meta.FindStatusCondition(o.Status.Conditions, v1beta1.ReadyCondition)
		if c == nil || c.ObservedGeneration != o.Metadata.Generation {
			return fmt.Errorf("generation %d has the condition %v", o.Metadata.Generation, c)
		}
		text := fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
			return fmt.Errorf("want %q in %s", parts, text)
		}
		return nil
	})
}

func waitCounts(l *lab.Lab, pool, want string) {
	waitJudged(l, poolsResource, l.Namespace, pool, func(o judgedObject) error {
		s := o.Status
		if got := fmt.Sprintf("assigned %d+%d, available %d+%d", s.AssignedIPv4, s.AssignedIPv6, s.AvailableIPv4, s.AvailableIPv6); got != want {
			return fmt.Errorf("%s, want %s", got, want)
		}
		return nil
	})
}

// controllerWrites returns the controller's writes since some time, but for those to its Lease.
func controllerWrites(l *lab.Lab, since time.Time) []lab.Request {
	return slices.DeleteFunc(l.API.Requests(), func(r lab.Request) bool {
		return r.Account != "controller" || !r.IsWrite() || r.Resource == "leases" || r.Time.Before(since)
	})
}

// waitControllerIdle waits until the controller has written nothing for a while, and returns since when.
func waitControllerIdle(l *lab.Lab) (since time.Time) {
	l.Wait("the controller to stop writing", func() error {
		since = time.Now().Add(-2 * time.Second)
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
{apiVersion: metallb.io/v1beta1, kind: Community, metadata: {name: one}, spec: {communities: [{name: quiet, value: "65000:1"}]}}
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
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func configMapWith(name, labels, key, value string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {%s}}, data: {%s: %q}}\n", name, labels, key, value)
}

func TestConfigurationGetsVerdicts(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0))
	const labelled = `fairlead.io/config: "true"`
	shipped := "---" + everyKind + configMapWith("pools", labelled, "pools.yaml", addressPool("mapped", "addresses: [10.77.0.220-229], autoAssign: false"))

	story(t, l, "kubectl wait works on every kind, and kubectl diff stays empty", func(t *testing.T) {
		l.Apply(shipped)
		l.Kubectl("wait", "-n", l.Namespace, "--for=condition=Ready", "--timeout="+lab.Patience.String(),
			"ipaddresspool/one", "l2advertisement/one", "bgpadvertisement/one", "community/one", "bfdprofile/one", "bgppeer/one")
		l.WaitEvent("ConfigMap", "pools", "Valid")
		waitHolds(l, l.Service("web", lab.IPv4Only()), "10.77.0.200")
		waitHolds(l, l.Service("mapped", lab.IPv4Only(), lab.FromPool("mapped")), "10.77.0.220")
		waitCounts(l, "one", "assigned 1+0, available 9+0")
		if _, err := l.TryKubectl(shipped, "diff", "-n", l.Namespace, "-f", "-"); err != nil {
			t.Fatal(err)
		}
	})
	story(t, l, "an idle controller writes nothing, and nor does a restarted one", func(*testing.T) {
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
	story(t, l, "a pool edited into an error stays in force, also across a restart", func(*testing.T) {
		l.Apply(addressPool("one", "addresses: [10.77.0.200-10.77.0.290]"))
		waitVerdict(l, poolsResource, l.Namespace, "one", "False", "10.77.0.290", "last good form")
		l.WaitEvent("IPAddressPool", "one", "10.77.0.290")
		l.Controller.Restart()
		waitHolds(l, l.Service("later", lab.IPv4Only()), "10.77.0.201")
		applyPool(l, "one", "addresses: [10.77.0.200-209]")
	})
	story(t, l, "a mistake in a ConfigMap, and the old formats, get Events", func(t *testing.T) {
		l.Apply(configMapWith("more", labelled, "more.yaml", addressPool("more", "addresses: [nonsense]")) +
			configMapWith("config", "", "config", "address-pools: [{name: old, protocol: layer2, addresses: [10.77.0.240/28]}]") +
			"---" + addressPoolCRD)
		if event := l.WaitEvent("ConfigMap", "more", "more.yaml", "nonsense"); event.Type != corev1.EventTypeWarning {
			t.Fatalf("the Event is %s", event.Type)
		}
		l.WaitEvent("ConfigMap", "config", "fairlead convert")
		l.Kubectl("wait", "--for=condition=Established", "crd/addresspools.metallb.io")
		l.Wait("the API server to take an AddressPool", func() error {
			_, err := l.TryKubectl("---\n{apiVersion: metallb.io/v1alpha1, kind: AddressPool, metadata: {name: old}, spec: {protocol: layer2, addresses: [10.77.0.240/28]}}",
				"apply", "-n", l.Namespace, "-f", "-")
			return err
		})
		// It would otherwise take up to half a minute to look.
		l.Controller.Restart()
		l.WaitEvent("AddressPool", "old", "fairlead convert")
	})
	story(t, l, "a CRD that is deleted takes no configuration with it", func(*testing.T) {
		l.Kubectl("delete", "crd", "ipaddresspools.metallb.io")
		l.Controller.WaitLog("missing CRD", "ipaddresspools.metallb.io")
		waitHolds(l, l.Service("last", lab.IPv4Only()), "10.77.0.202")
	})
}

func TestEditingPoolsRenumbersOnlyOnRequest(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0), lab.NoRoles())
	// This is how MetalLB leaves a Service.
	adopted := l.Service("adopted", lab.IPv4Only(), lab.Annotated(allocatedFrom, "attic"))
	l.Kubectl("patch", "service", adopted.Name, "--subresource=status", "-p", `{"status":{"loadBalancer":{"ingress":[{"ip":"10.77.0.207"}]}}}`)
	named := l.Service("named", lab.IPv4Only(), lab.FromPool("attic"))

	story(t, l, "a Service that MetalLB served is adopted, even before its pool is there", func(t *testing.T) {
		l.StartRoles()
		adopted.WaitCondition("10.77.0.207 is in no pool")
		applyPool(l, "attic", "addresses: [10.77.0.200-209]")
		adopted.WaitCondition("NoAdvertisement")
		waitHolds(l, named, "10.77.0.200")
		waitHolds(l, adopted, "10.77.0.207")
		if got := adopted.Get().Annotations; len(got) != 1 || got[allocatedFrom] != "attic" {
			t.Fatalf("its annotations are %v", got)
		}
	})
	story(t, l, "moving a pool strands its Services, also across a restart", func(*testing.T) {
		applyPool(l, "attic", "addresses: [10.77.0.220-229]")
		named.WaitEvent("Stranded", "10.77.0.200")
		adopted.WaitCondition("10.77.0.207 is stranded")
		l.Controller.Restart()
		waitHolds(l, l.Service("new", lab.IPv4Only()), "10.77.0.220")
		waitHolds(l, named, "10.77.0.200")
		waitHolds(l, adopted, "10.77.0.207")
	})
	story(t, l, "a new request moves one", func(*testing.T) {
		l.Kubectl("annotate", "service", adopted.Name, "metallb.io/address-pool=attic")
		waitHolds(l, adopted, "10.77.0.221")
	})
	story(t, l, "renumber-stranded moves the rest", func(*testing.T) {
		l.Controller.Restart("--renumber-stranded")
		waitHolds(l, named, "10.77.0.222")
		named.WaitEvent("ClearAssignment", "10.77.0.200")
	})
	l.Controller.Restart()
	tellOfRivals(t, l)
}
