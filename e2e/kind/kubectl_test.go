//go:build kind

package kind

import (
	"fmt"
	"strings"
)

const (
	inFairlead    = "--namespace=metallb-system"
	fairleadLabel = "app.kubernetes.io/name=fairlead"
	manifest      = checkout + "/manifests/fairlead.yaml"
	replacement   = checkout + "/manifests/replace-metallb.yaml"
)

func (c *cluster) kubectl(args ...string) string {
	c.Helper()
	return c.run("kubectl", args...)
}

// apply applies once. No test retries an apply.
func (c *cluster) apply(documents string, flags ...string) string {
	c.Helper()
	return c.pipe(documents, "kubectl", append([]string{"apply", "-f", "-"}, flags...)...)
}

// fields returns the words that a JSONPath picks from what kubectl get finds.
func (c *cluster) fields(path string, args ...string) []string {
	c.Helper()
	return strings.Fields(c.kubectl(append([]string{"get", "--output=jsonpath=" + path}, args...)...))
}

// waitFor waits until kubectl's output has all the parts.
func (c *cluster) waitFor(args []string, parts ...string) {
	c.Helper()
	c.wait(fmt.Sprintf("kubectl %s to say %q", strings.Join(args, " "), parts), func() error {
		out, err := c.try("", "kubectl", args...)
		if err != nil {
			return err
		}
		return hasAll(out, parts...)
	})
}

// waitForNone waits until kubectl get finds nothing.
func (c *cluster) waitForNone(args ...string) {
	c.Helper()
	c.wait(strings.Join(args, " ")+" to be gone", func() error {
		if left := c.kubectl(append([]string{"get", "--output=name", "--ignore-not-found"}, args...)...); left != "" {
			return fmt.Errorf("these are left:\n%s", left)
		}
		return nil
	})
}

func hasAll(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in:\n%s", part, text)
		}
	}
	return nil
}

func (c *cluster) waitForRollout() {
	c.Helper()
	c.kubectl(inFairlead, "rollout", "status", "deployment,daemonset", "--selector="+fairleadLabel,
		"--timeout="+waitLimit.String())
}

func (c *cluster) mustNotHaveRestarted() {
	c.Helper()
	counts := c.fields("{.items[*].status.containerStatuses[*].restartCount}", inFairlead,
		"pods", "--selector="+fairleadLabel)
	if strings.Trim(strings.Join(counts, ""), "0") != "" || len(counts) == 0 {
		c.Fatalf("Fairlead's pods have restarted %v times", counts)
	}
}

// empty leaves no trace of a load balancer, or of a Service that had one, but the namespace, which is slow to go.
func (c *cluster) empty() {
	c.Helper()
	c.kubectl(inFairlead, "delete", "deployments,daemonsets", "--all")
	c.kubectl("delete", "services", "--selector=story")
	c.kubectl("delete", "--selector="+fairleadLabel,
		"clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings")
	c.kubectl("delete", "validatingwebhookconfigurations,customresourcedefinitions", "--all")
	c.waitForNone(inFairlead, "pods")
	c.kubectl(inFairlead, "delete", "serviceaccounts,roles,rolebindings,services,configmaps,secrets,leases,events",
		"--all", "--wait=false")
}

func layer2Pool(name string, addresses ...string) string {
	return fmt.Sprintf(`
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: %[1]s, namespace: metallb-system}
spec: {addresses: ["%[2]s"]}
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: %[1]s, namespace: metallb-system}
spec: {ipAddressPools: [%[1]s]}
`, name, strings.Join(addresses, `", "`))
}
