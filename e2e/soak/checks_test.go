package soak

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

// A check that never fails would let every soak pass.

func holding(name, annotation, value string, addresses ...string) *corev1.Service {
	service := newService(name, bothFamilies[:1])
	service.Annotations = map[string]string{annotation: value}
	for _, addr := range addresses {
		service.Status.LoadBalancer.Ingress = append(service.Status.LoadBalancer.Ingress,
			corev1.LoadBalancerIngress{IP: addr})
	}
	return service
}

func wantViolation(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", name, err, want)
	}
}

func TestStatusCheckFindsViolations(t *testing.T) {
	old := holding("web", poolAnnotation, "lan", "10.77.0.200")
	all := map[string]*corev1.Service{"web": old,
		"dns": holding("dns", sharingAnnotation, "key", "10.77.0.200", "10.77.0.230")}
	for name, c := range map[string]struct {
		now  *corev1.Service
		want string
	}{
		"renumbered":       {holding("web", poolAnnotation, "lan", "10.77.0.201"), "lost 10.77.0.200 unasked"},
		"emptied":          {holding("web", poolAnnotation, "lan"), "lost 10.77.0.200 unasked"},
		"moved on request": {holding("web", poolAnnotation, "routed", "10.77.8.10"), ""},
		"given a held one": {holding("web", pinAnnotation, "10.77.0.230", "10.77.0.230"), "both hold 10.77.0.230"},
		"sharing by a key": {holding("web", sharingAnnotation, "key", "10.77.0.200"), ""},
		"with another key": {holding("web", sharingAnnotation, "other", "10.77.0.200"), "both hold 10.77.0.200"},
	} {
		wantViolation(t, name, checkChange(old, c.now, all), c.want)
	}
}

func TestWireCheckFindsViolations(t *testing.T) {
	l2, bgp, one := lan.addresses()[0], routed.addresses()[0], []string{"birch"}
	for want, c := range map[string]struct{ answered, routed []string }{
		"":                     {one, one},
		"have all answered":    {[]string{"birch", "elm"}, one},
		"no node has answered": {nil, one},
		"has had no route":     {one, nil},
	} {
		wireCheck := &wireCheck{journal: newJournal(), anchors: []netip.Addr{l2, bgp}}
		for range missingRounds + 1 {
			wireCheck.answers = map[netip.Addr][]string{l2: c.answered}
			wireCheck.judge(time.Now(), wireCheck.anchors, map[netip.Addr][]string{bgp: c.routed}, 1)
		}
		wantViolation(t, "the wire check", wireCheck.journal.violation(), want)
	}
}

func TestTrafficCheckFindsViolations(t *testing.T) {
	for name, c := range map[string]struct {
		service              string
		ready                metav1.ConditionStatus
		reached, onlyAnchors bool
		want                 string
	}{
		"reachable": {"web", metav1.ConditionTrue, true, false, ""},
		"unreachable": {"web", metav1.ConditionTrue, false, false,
			"web at 10.77.0.200:80 has been Ready"},
		"not Ready":                 {"web", metav1.ConditionFalse, false, false, ""},
		"changing, during a fault":  {"web", metav1.ConditionTrue, false, true, ""},
		"an anchor, during a fault": {"anchor-first", metav1.ConditionTrue, false, true, "Ready and unreachable"},
	} {
		service := holding(c.service, poolAnnotation, "lan", "10.77.0.200")
		service.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ReadyCondition, Status: c.ready}}
		check := &trafficCheck{journal: newJournal(), judges: anyService}
		if c.onlyAnchors {
			check.limitTo(isAnchor)
		}
		for range unreachableSamples + 2 {
			targets := readyTargets([]*corev1.Service{service})
			check.count(targets)
			if c.reached {
				check.reached(targets[0])
			}
		}
		wantViolation(t, name, check.journal.violation(), c.want)
	}
}
