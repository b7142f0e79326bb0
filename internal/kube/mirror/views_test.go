package mirror

import (
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
		got := healthOf(discoveryv1.Endpoint{Addresses: []string{"10.244.0.9"}, Conditions: conditions})
		if got != want {
			t.Errorf("%s: health is %d, want %d", &conditions, got, want)
		}
	}
}

func TestObjectThatDoesNotDecodeIsLeftOut(t *testing.T) {
	for text, kept := range map[string]bool{`["10.0.0.1", "nonsense"]`: true, `7`: false} {
		var raw unstructured.Unstructured
		err := raw.UnmarshalJSON([]byte(`{"kind": "ServiceL2Status", "status": {"addresses": ` + text + `}}`))
		if err != nil {
			t.Fatal(err)
		}
		if got := decoded(viewL2Status)(&raw); (got != nil) != kept || kept && len(got.Addresses) != 1 {
			t.Errorf("addresses %s gave %+v", text, got)
		}
	}
}
