package controller_test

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

// waitPending waits until a Service has no address, and its condition and an Event both give the cause.
func waitPending(t *testing.T, s *lab.Service, reason string, words ...string) {
	t.Helper()
	condition := s.WaitCondition(append(words, reason+": ")...)
	event := s.WaitEvent(append(words, "AllocationFailed")...)
	if condition.Status != metav1.ConditionFalse || event.Type != corev1.EventTypeWarning || len(s.Ingress()) > 0 {
		t.Fatalf("Service %s has %v, the condition %v and an Event of type %s",
			s.Name, s.Ingress(), condition, event.Type)
	}
}

func TestPendingServicesSayWhy(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0))
	web := l.Service("web", lab.IPv4Only())

	l.Story(t, "no pool", func(t *testing.T) { waitPending(t, web, "NoPool", "create an IPAddressPool") })
	l.Story(t, "a pool in another namespace", func(t *testing.T) {
		stray := strings.Replace(lab.AddressPool("stray", "addresses: [10.77.0.200]"), "name: stray",
			"name: stray, namespace: default", 1)
		l.Apply(stray)
		waitPending(t, web, "PoolInOtherNamespace", `"stray"`, "default", "--namespace")
		l.WaitVerdict(lab.Pools, "default", "stray", "False", "OtherNamespace")
		l.Delete(stray)
	})
	l.Story(t, "a broken pool", func(t *testing.T) {
		l.ApplyPool("lan", "addresses: [10.77.0.251-10.77.0.259]")
		waitPending(t, web, "PoolBroken", `"lan"`, "10.77.0.259")
	})
	l.Story(t, "the wrong family", func(t *testing.T) {
		l.ApplyPool("lan", "addresses: ['fd77::/64']")
		waitPending(t, web, "WrongFamily", "needs an IPv4 address")
	})
	l.Story(t, "autoAssign off", func(t *testing.T) {
		l.ApplyPool("lan", "addresses: [10.77.0.200], autoAssign: false")
		waitPending(t, web, "AutoAssignOff", "metallb.io/address-pool: lan")
	})
	l.Story(t, "a selector", func(t *testing.T) {
		l.ApplyPool("lan",
			"addresses: [10.77.0.200], serviceAllocation: {serviceSelectors: [{matchLabels: {tier: edge}}]}")
		waitPending(t, web, "NotAdmitted", "serviceSelectors")
		l.ApplyPool("lan",
			"addresses: [10.77.0.200], serviceAllocation: {namespaceSelectors: [{matchLabels: {tier: edge}}]}")
		waitPending(t, web, "NotAdmitted", `namespace "default"`)
		l.Kubectl("label", "namespace", "default", "tier=edge")
		l.WaitHolds(web, "10.77.0.200")
		web.WaitEvent("IPAllocated", "10.77.0.200", `"lan"`)
	})
	l.Story(t, "requests that cannot be met", func(t *testing.T) {
		waitPending(t, l.Service("typo", lab.IPv4Only(), lab.FromPool("lann")), "PoolNotFound", `did you mean "lan"`)
		waitPending(t, l.Service("outside", lab.IPv4Only(), lab.Pinned("10.77.0.9")), "AddressNotInPool", "10.77.0.9")
		waitPending(t, l.Service("garbled", lab.IPv4Only(), lab.Pinned("10.77.0.2000")),
			"InvalidRequest", "10.77.0.2000")
		waitPending(t, l.Service("six", lab.IPv6Only(), lab.Pinned("10.77.0.200")), "WrongFamily", "no IPv4 cluster IP")
	})
	l.Story(t, "exhausted, and held by another", func(t *testing.T) {
		older := l.Service("older", lab.IPv4Only())
		waitPending(t, older, "PoolExhausted", `pool "lan"`)
		pinned := l.Service("pinned", lab.IPv4Only(), lab.Pinned("10.77.0.200"))
		waitPending(t, pinned, "AddressHeld", "default/web")
		web.Delete()
		l.WaitHolds(pinned, "10.77.0.200")
		pinned.Delete()
		l.WaitHolds(older, "10.77.0.200")
	})
}

func TestAllocation(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0))
	l.ApplyPool("lan", "addresses: [10.77.0.200-250]")

	l.Story(t, "sharing", func(t *testing.T) { testSharing(t, l) })
	l.Story(t, "dual stack", func(t *testing.T) { testDualStack(t, l) })
	l.Story(t, "two Services swap addresses", func(*testing.T) {
		a := l.Service("a", lab.IPv4Only(), lab.Pinned("10.77.0.240"))
		b := l.Service("b", lab.IPv4Only(), lab.Pinned("10.77.0.241"))
		l.WaitHolds(a, "10.77.0.240")
		l.WaitHolds(b, "10.77.0.241")
		a.Edit(func(s *corev1.Service) { s.Annotations["metallb.io/loadBalancerIPs"] = "10.77.0.241" })
		b.Edit(func(s *corev1.Service) { s.Annotations["metallb.io/loadBalancerIPs"] = "10.77.0.240" })
		l.WaitHolds(a, "10.77.0.241")
		l.WaitHolds(b, "10.77.0.240")
		a.WaitEvent("ClearAssignment", "10.77.0.240")

		a.Edit(func(s *corev1.Service) { s.Annotations["metallb.io/loadBalancerIPs"] = "${ADDRESS}" })
		a.WaitEvent("LoadBalancerFailed", "${ADDRESS}")
		l.WaitHolds(a, "10.77.0.241")
	})
	l.Story(t, "a Service that stops being a LoadBalancer keeps only what others wrote", func(t *testing.T) {
		s := l.Service("leaver", lab.IPv4Only(), lab.Pinned("10.77.0.242"))
		s.Addresses()
		l.Kubectl("patch", "service", s.Name, "--subresource=status", "-p",
			`{"status":{"conditions":[{"type":"example.com/Other","status":"True","reason":"Fine","message":"",`+
				`"lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)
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
		l.WaitHolds(l.Service("heir", lab.IPv4Only(), lab.Pinned("10.77.0.242")), "10.77.0.242")
	})
	l.Story(t, "lb-class", func(t *testing.T) { testClasses(t, l) })
}

func testSharing(t *testing.T, l *lab.Lab) {
	sharer := func(name string, opts ...lab.ServiceOption) *lab.Service {
		shared := []lab.ServiceOption{lab.IPv4Only(), lab.Pinned("10.77.0.230"), lab.Annotated(sharingKey, "porch")}
		return l.Service(name, append(shared, opts...)...)
	}
	first := sharer("first")
	l.WaitHolds(first, "10.77.0.230")
	second := sharer("second", lab.Port(25))
	l.WaitHolds(second, "10.77.0.230")
	waitPending(t, sharer("same-port"), "SharingPortClash", "default/first", "TCP/80")
	waitPending(t, sharer("other-key", lab.Port(53), lab.Annotated(sharingKey, "attic")),
		"SharingKeyDiffers", "default/first")
	waitPending(t, sharer("local", lab.Port(53), lab.Local()), "SharingPolicyDiffers", "externalTrafficPolicy")
}

func testDualStack(t *testing.T, l *lab.Lab) {
	prefer := l.Service("prefer", lab.With(func(s *corev1.Service) {
		s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	}))
	l.WaitHolds(prefer, "10.77.0.200")
	prefer.WaitEvent("AdditionalAssignFailed", "IPv6")
	require := l.Service("require")
	waitPending(t, require, "WrongFamily", "IPv6")

	l.ApplyPool("six", "addresses: ['fd77:1::/64']")
	l.WaitHolds(prefer, "10.77.0.200", "fd77:1::")
	l.WaitHolds(require, "10.77.0.201", "fd77:1::1")
	if got := require.Get().Annotations[allocatedFrom]; got != "lan,six" {
		t.Fatalf("%s is %q", allocatedFrom, got)
	}
	l.WaitCounts("six", "assigned 0+2, available 0+9223372036854775805")

	l.Kubectl("patch", "service", require.Name, "-p", `{"spec":{"ipFamilyPolicy":"SingleStack"}}`)
	l.WaitHolds(require, "10.77.0.201")
}

func testClasses(t *testing.T, l *lab.Lab) {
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
	l.WaitHolds(plain, "10.77.0.202")
	mustBeUntouched(classy)

	l.Controller.Restart("--lb-class=example.com/lan")
	// The addresses of Services that it no longer serves are not free.
	l.WaitHolds(classy, "10.77.0.203")
	classless := l.Service("classless", lab.IPv4Only())
	other := l.Service("other", lab.IPv4Only(), class("example.com/wan"))
	l.WaitHolds(l.Service("last", lab.IPv4Only(), class("example.com/lan")), "10.77.0.204")
	mustBeUntouched(classless)
	mustBeUntouched(other)
	l.WaitHolds(plain, "10.77.0.202")

	l.Controller.Restart("--lb-class=example.com/lan", "--default-lb")
	l.WaitHolds(classless, "10.77.0.205")
	l.WaitHolds(l.Service("also", lab.IPv4Only(), class("example.com/lan")), "10.77.0.206")
	l.WaitHolds(plain, "10.77.0.202")
	mustBeUntouched(other)
	l.WaitPrints("fairlead status", 1, `^default/classless .*10.77.0.205`, `^default/also .*10.77.0.206`)
}
