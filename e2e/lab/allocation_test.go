package lab_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const (
	sharingKey    = "metallb.io/allow-shared-ip"
	allocatedFrom = "metallb.io/ip-allocated-from-pool"
)

// addressPool is an IPAddressPool whose spec has these fields, in YAML's flow style.
func addressPool(name, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: %s}, spec: {%s}}\n", name, fields)
}

// applyPool waits for the controller's verdict, so that a Service created next finds the pool there.
func applyPool(l *lab.Lab, name, fields string) {
	l.Apply(addressPool(name, fields))
	waitVerdict(l, poolsResource, l.Namespace, name)
}

// waitHolds waits until a Service's status has exactly these addresses, IPv4 first.
func waitHolds(l *lab.Lab, s *lab.Service, addresses ...string) {
	want := fmt.Sprint(addresses)
	l.Wait("Service "+s.Name+" to hold "+want, func() error {
		if got := fmt.Sprint(s.Ingress()); got != want {
			return fmt.Errorf("it holds %s, with the conditions %v", got, s.Get().Status.Conditions)
		}
		return nil
	})
}

// waitPending waits until a Service has no address, and its condition and an Event both give the cause.
func waitPending(t *testing.T, s *lab.Service, reason string, words ...string) {
	t.Helper()
	condition := s.WaitCondition(append(words, reason+": ")...)
	event := s.WaitEvent(append(words, "AllocationFailed")...)
	if condition.Status != metav1.ConditionFalse || event.Type != corev1.EventTypeWarning || len(s.Ingress()) > 0 {
		t.Fatalf("Service %s has %v, the condition %v and an Event of type %s", s.Name, s.Ingress(), condition, event.Type)
	}
}

func TestPendingServicesSayWhy(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0))
	web := l.Service("web", lab.IPv4Only())

	story(t, l, "no pool", func(t *testing.T) { waitPending(t, web, "NoPool", "create an IPAddressPool") })
	story(t, l, "a pool in another namespace", func(t *testing.T) {
		stray := strings.Replace(addressPool("stray", "addresses: [10.77.0.200]"), "name: stray", "name: stray, namespace: default", 1)
		l.Apply(stray)
		waitPending(t, web, "PoolInOtherNamespace", `"stray"`, "default", "--namespace")
		waitVerdict(l, poolsResource, "default", "stray", "False", "OtherNamespace")
		l.Delete(stray)
	})
	story(t, l, "a broken pool", func(t *testing.T) {
		applyPool(l, "lan", "addresses: [10.77.0.251-10.77.0.259]")
		waitPending(t, web, "PoolBroken", `"lan"`, "10.77.0.259")
	})
	story(t, l, "the wrong family", func(t *testing.T) {
		applyPool(l, "lan", "addresses: ['fd77::/64']")
		waitPending(t, web, "WrongFamily", "needs an IPv4 address")
	})
	story(t, l, "autoAssign off", func(t *testing.T) {
		applyPool(l, "lan", "addresses: [10.77.0.200], autoAssign: false")
		waitPending(t, web, "AutoAssignOff", "metallb.io/address-pool: lan")
	})
	story(t, l, "a selector", func(t *testing.T) {
		applyPool(l, "lan", "addresses: [10.77.0.200], serviceAllocation: {serviceSelectors: [{matchLabels: {tier: edge}}]}")
		waitPending(t, web, "NotAdmitted", "serviceSelectors")
		applyPool(l, "lan", "addresses: [10.77.0.200], serviceAllocation: {namespaceSelectors: [{matchLabels: {tier: edge}}]}")
		waitPending(t, web, "NotAdmitted", `namespace "default"`)
		l.Kubectl("label", "namespace", "default", "tier=edge")
		waitHolds(l, web, "10.77.0.200")
		web.WaitEvent("IPAllocated", "10.77.0.200", `"lan"`)
	})
	story(t, l, "requests that cannot be met", func(t *testing.T) {
		waitPending(t, l.Service("typo", lab.IPv4Only(), lab.FromPool("lann")), "PoolNotFound", `did you mean "lan"`)
		waitPending(t, l.Service("outside", lab.IPv4Only(), lab.Pinned("10.77.0.9")), "AddressNotInPool", "10.77.0.9")
		waitPending(t, l.Service("garbled", lab.IPv4Only(), lab.Pinned("10.77.0.2000")), "InvalidRequest", "10.77.0.2000")
		waitPending(t, l.Service("half", lab.Pinned("10.77.0.200")), "WrongFamily", "dual-stack")
	})
	story(t, l, "exhausted, and held by another", func(t *testing.T) {
		older := l.Service("older", lab.IPv4Only())
		waitPending(t, older, "PoolExhausted", `pool "lan"`)
		pinned := l.Service("pinned", lab.IPv4Only(), lab.Pinned("10.77.0.200"))
		waitPending(t, pinned, "AddressHeld", "default/web")
		web.Delete()
		waitHolds(l, pinned, "10.77.0.200")
		pinned.Delete()
		waitHolds(l, older, "10.77.0.200")
	})
}

func TestAllocation(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0))
	applyPool(l, "lan", "addresses: [10.77.0.200-250]")

	story(t, l, "sharing", func(t *testing.T) { tellOfSharing(t, l) })
	story(t, l, "dual stack", func(t *testing.T) { tellOfDualStack(t, l) })
	story(t, l, "two Services swap addresses", func(*testing.T) {
		a, b := l.Service("a", lab.IPv4Only(), lab.Pinned("10.77.0.240")), l.Service("b", lab.IPv4Only(), lab.Pinned("10.77.0.241"))
		waitHolds(l, a, "10.77.0.240")
		waitHolds(l, b, "10.77.0.241")
		a.Edit(func(s *corev1.Service) { s.Annotations["metallb.io/loadBalancerIPs"] = "10.77.0.241" })
		b.Edit(func(s *corev1.Service) { s.Annotations["metallb.io/loadBalancerIPs"] = "10.77.0.240" })
		waitHolds(l, a, "10.77.0.241")
		waitHolds(l, b, "10.77.0.240")
		a.WaitEvent("ClearAssignment", "10.77.0.240")

		a.Edit(func(s *corev1.Service) { s.Annotations["metallb.io/loadBalancerIPs"] = "${ADDRESS}" })
		a.WaitEvent("LoadBalancerFailed", "${ADDRESS}")
		waitHolds(l, a, "10.77.0.241")
	})
	story(t, l, "a Service that stops being a LoadBalancer keeps only what others wrote", func(t *testing.T) {
		s := l.Service("leaver", lab.IPv4Only(), lab.Pinned("10.77.0.242"))
		s.Addresses()
		l.Kubectl("patch", "service", s.Name, "--subresource=status", "-p",
			`{"status":{"conditions":[{"type":"example.com/Other","status":"True","reason":"Fine","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)
		l.Kubectl("patch", "service", s.Name, "-p", `{"spec":{"type":"ClusterIP"}}`)
		l.Wait("our condition and annotations to go", func() error {
			if now := s.Get(); len(now.Status.Conditions) != 1 || len(now.Annotations) != 1 {
				return fmt.Errorf("it has %v and %v", now.Status.Conditions, now.Annotations)
			}
			return nil
		})
		if meta.FindStatusCondition(s.Get().Status.Conditions, "example.com/Other") == nil {
			t.Fatalf("the wrong condition went: %v", s.Get().Status.Conditions)
		}
		waitHolds(l, l.Service("heir", lab.IPv4Only(), lab.Pinned("10.77.0.242")), "10.77.0.242")
	})
	story(t, l, "lb-class", func(t *testing.T) { tellOfClasses(t, l) })
}

func tellOfSharing(t *testing.T, l *lab.Lab) {
	sharer := func(name string, opts ...lab.ServiceOption) *lab.Service {
		return l.Service(name, append([]lab.ServiceOption{lab.IPv4Only(), lab.Pinned("10.77.0.230"), lab.Annotated(sharingKey, "porch")}, opts...)...)
	}
	first := sharer("first")
	waitHolds(l, first, "10.77.0.230")
	second := sharer("second", lab.Port(25))
	waitHolds(l, second, "10.77.0.230")
	waitPending(t, sharer("same-port"), "SharingPortClash", "default/first", "TCP/80")
	waitPending(t, sharer("other-key", lab.Port(53), lab.Annotated(sharingKey, "attic")), "SharingKeyDiffers", "default/first")
	waitPending(t, sharer("local", lab.Port(53), lab.Local()), "SharingPolicyDiffers", "externalTrafficPolicy")

	// The one that is edited loses, though it is the older.
	first.Edit(func(s *corev1.Service) { s.Annotations[sharingKey] = "cellar" })
	waitPending(t, first, "SharingKeyDiffers", "default/second")
	waitHolds(l, second, "10.77.0.230")
}

func tellOfDualStack(t *testing.T, l *lab.Lab) {
	prefer := l.Service("prefer", lab.With(func(s *corev1.Service) { s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack) }))
	waitHolds(l, prefer, "10.77.0.200")
	prefer.WaitEvent("AdditionalAssignFailed", "IPv6")
	require := l.Service("require")
	waitPending(t, require, "WrongFamily", "IPv6")

	applyPool(l, "six", "addresses: ['fd77:1::/64']")
	waitHolds(l, prefer, "10.77.0.200", "fd77:1::")
	waitHolds(l, require, "10.77.0.201", "fd77:1::1")
	if got := require.Get().Annotations[allocatedFrom]; got != "lan,six" {
		t.Fatalf("%s is %q", allocatedFrom, got)
	}
	waitCounts(l, "six", "assigned 0+2, available 0+9223372036854775805")

	l.Kubectl("patch", "service", require.Name, "-p", `{"spec":{"ipFamilyPolicy":"SingleStack"}}`)
	waitHolds(l, require, "10.77.0.201")
}

func tellOfClasses(t *testing.T, l *lab.Lab) {
	class := func(name string) lab.ServiceOption {
		return lab.With(func(s *corev1.Service) { s.Spec.LoadBalancerClass = &name })
	}
	mustBeUntouched := func(s *lab.Service) {
		if status := s.Get().Status; len(status.Conditions)+len(status.LoadBalancer.Ingress) > 0 {
			t.Fatalf("Service %s is of another class, and has the status %v", s.Name, status)
		}
	}
	classy := l.Service("classy", lab.IPv4Only(), class("example.com/lan"))
	plain := l.Service("plain", lab.IPv4Only())
	waitHolds(l, plain, "10.77.0.202")
	mustBeUntouched(classy)

	l.Controller.Restart("--lb-class=example.com/lan")
	// The addresses of Services that it no longer serves are not free.
	waitHolds(l, classy, "10.77.0.203")
	classless, other := l.Service("classless", lab.IPv4Only()), l.Service("other", lab.IPv4Only(), class("example.com/wan"))
	waitHolds(l, l.Service("last", lab.IPv4Only(), class("example.com/lan")), "10.77.0.204")
	mustBeUntouched(classless)
	mustBeUntouched(other)
	waitHolds(l, plain, "10.77.0.202")
}
