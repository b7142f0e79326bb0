package migrate

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

func TestPolicyComesAndGoesWithTheInstall(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		must(t, c.migrate())
		wantAll(t, c.contents(), "kind: ValidatingAdmissionPolicy\n", "kind: ValidatingAdmissionPolicyBinding")
		p, err := PlanUninstall(t.Context(), c, "metallb-system", time.Minute)
		must(t, err)
		must(t, p.Run(t.Context(), quietly))
		if left := c.contents(); strings.Contains(left, "ValidatingAdmissionPolicy") {
			t.Errorf("the policy is left in:\n%s", left)
		}
	})
}

func TestCarriedValuesStayInTheCluster(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		must(t, c.migrate())
		stored, err := cluster{client: c}.get(t.Context(), configMapKind, "metallb-system", carriedName)
		must(t, err)
		wantAll(t, fmt.Sprint(stored), "values.yaml:", "--ignore-exclude-lb")
	})
}

func TestOlderClusterGetsNoPolicy(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		for _, k := range []kind{policyKind, policyBindingKind} {
			c.PrependReactor("*", resourceOf(k).Resource, func(clienttesting.Action) (bool, runtime.Object, error) {
				return true, nil, apierrors.NewNotFound(resourceOf(k).GroupResource(), "")
			})
		}
		must(t, c.migrate())
	})
}

func TestMetricsStayAsMetalLBServedThem(t *testing.T) {
	defaults, err := install.Defaults()
	must(t, err)
	for containers, want := range map[string]string{
		"[{ports: [{name: monitoring, containerPort: 7472}]}]":   "secure: false\n",
		"[{ports: [{name: monitoring, containerPort: 8000}]}]":   "port: 8000\nsecure: false\n",
		"[{ports: [{name: metricshttps, containerPort: 9120}]}]": "port: 9120\n",
		"[{ports: [{name: monitoring, containerPort: 7472}]}, " +
			"{ports: [{name: metricshttps, containerPort: 9120}]}]": "port: 9120\n",
		"[{name: speaker}]": "{}\n",
	} {
		var spec corev1.PodSpec
		must(t, yaml.Unmarshal([]byte(containers), &spec.Containers))
		var metrics install.Metrics
		carryMetrics(&metrics, defaults.Metrics, &spec)
		if got, err := yaml.Marshal(metrics); string(got) != want {
			t.Errorf("%s gives %q and %v, want %q", containers, got, err, want)
		}
	}
}
