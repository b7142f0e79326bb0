package kube

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"unicode/utf8"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestEndpointHealth(t *testing.T) {
	yes, no := new(true), new(false)
	for conditions, want := range map[discoveryv1.EndpointConditions]view.Health{
		{}:           view.Ready,
		{Ready: yes}: view.Ready,
		{Ready: no}:  view.NoEndpoint,
		{Ready: no, Serving: yes, Terminating: yes}: view.Terminating,
		{Ready: no, Terminating: yes}:               view.Terminating,
		{Ready: no, Serving: no, Terminating: yes}:  view.NoEndpoint,
	} {
		if got := healthOf(discoveryv1.Endpoint{Addresses: []string{"10.244.0.9"}, Conditions: conditions}); got != want {
			t.Errorf("%s: health is %d, want %d", &conditions, got, want)
		}
	}
}

func TestObjectThatDoesNotDecodeIsLeftOut(t *testing.T) {
	for text, kept := range map[string]bool{`["10.0.0.1", "nonsense"]`: true, `7`: false} {
		var raw unstructured.Unstructured
		if err := raw.UnmarshalJSON([]byte(`{"kind": "ServiceL2Status", "status": {"addresses": ` + text + `}}`)); err != nil {
			t.Fatal(err)
		}
		if got := decoded(viewL2Status)(&raw); (got != nil) != kept || kept && len(got.Addresses) != 1 {
			t.Errorf("addresses %s gave %+v", text, got)
		}
	}
}

func TestDerivedNamesAreValidAndDistinct(t *testing.T) {
	node := strings.Repeat(strings.Repeat("n", 62)+".", 4) + "x"
	names := map[string]bool{
		leaseName(node): true, leaseName(node[1:]): true,
		statusName("l2", view.Key{Namespace: "a-b", Name: "c"}, "d"):                     true,
		statusName("l2", view.Key{Namespace: "a", Name: "c"}, "b-d"):                     true,
		statusName("bgp", view.Key{Namespace: "a", Name: strings.Repeat("s", 63)}, node): true,
	}
	for name := range names {
		if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 || len(names) != 5 {
			t.Errorf("%s among %d: %v", name, len(names), faults)
		}
	}
	if faults := validation.IsValidLabelValue(namePrefix(node)); len(faults) > 0 {
		t.Error(faults)
	}
	if got := clip(strings.Repeat("é", 10), 8); len(got) > 8 || !utf8.ValidString(got) {
		t.Errorf("clipped to %q", got)
	}
}

func TestEachTroubleIsLoggedOnce(t *testing.T) {
	services := schema.GroupResource{Resource: "services"}
	for want, err := range map[string]error{
		"missing permission: list services":   apierrors.NewForbidden(services, "", errors.New(`User "speaker" cannot list resource "services"`)),
		"cannot list services":                apierrors.NewForbidden(services, "", errors.New("denied by a policy")),
		"missing CRD: services":               apierrors.NewNotFound(services, ""),
		"refuses our token":                   apierrors.NewUnauthorized(""),
		"cannot reach the API server at here": errors.New("connection refused"),
	} {
		var log bytes.Buffer
		troubles := newTroubles(slog.New(slog.NewTextHandler(&log, nil)), "here")
		for _, outcome := range []error{nil, err, err, err, nil, nil} {
			_ = troubles.note("list", "services", outcome)
		}
		if lines := strings.Split(strings.TrimSpace(log.String()), "\n"); len(lines) != 2 || !strings.Contains(lines[0], want) || !strings.Contains(lines[1], "again") {
			t.Errorf("want %q and then its end, got:\n%s", want, &log)
		}
	}
}
