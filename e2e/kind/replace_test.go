//go:build kind

package kind

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// metalLBShape is a chart of ours that makes objects of MetalLB's shape.
const metalLBShape = "testdata/metallb"

// installMetalLBShape leaves a cluster as MetalLB would: Service web holds the returned address, which is not the
// first of its pool, and nothing can edit the pool.
func (c *cluster) installMetalLBShape(first byte, class string, install func(values string)) string {
	c.apply("{apiVersion: v1, kind: Namespace, metadata: {name: metallb-system}}")
	install("webhooks=false,class=" + class)
	c.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
	c.apply(layer2Pool("lan", c.range4(first)))
	install("webhooks=true,class=" + class)

	// MetalLB's controller adds a certificate as a field manager of its own.
	c.kubectl("patch", "validatingwebhookconfiguration/metallb-webhook-configuration", "--field-manager=controller",
		`--patch={"webhooks":[{"name":"pools.metallb.io","clientConfig":{"caBundle":"Cg=="}}]}`)
	address := c.address4(first + 3)
	if class == "" {
		c.createService("web")
	} else {
		c.createService("web", "loadBalancerClass: "+class)
	}
	c.kubectl("patch", "service/web", "--subresource=status",
		`--patch={"status":{"loadBalancer":{"ingress":[{"ip":"`+address+`"}]}}}`)
	c.kubectl(inFairlead, "rollout", "status", "deployment,daemonset", "--timeout="+waitLimit.String())
	if _, err := c.try("", "kubectl", editPool...); err == nil || hasAll(err.Error(), "failed calling webhook") != nil {
		c.Fatalf("the webhook should refuse an edit, but: %v", err)
	}
	return address
}

var editPool = []string{
	inFairlead, "patch", "ipaddresspool/lan", "--type=merge", `--patch={"spec":{"avoidBuggyIPs":true}}`,
}

func (c *cluster) applyMetalLBShape(values string) {
	c.apply(c.run("helm", "template", metalLBShape, "--set", "helm=false,"+values))
}

// mustHaveReplacedMetalLB checks what every way of replacing promises.
func (c *cluster) mustHaveReplacedMetalLB(address string) {
	c.Helper()
	c.mustServe("web")
	if now := c.addresses("web"); !slices.Equal(now, []string{address}) {
		c.Errorf("web had %s and now has %v", address, now)
	}
	c.mustHaveNothingOfMetalLB()
}

func (c *cluster) mustHaveNothingOfMetalLB() {
	c.Helper()
	c.kubectl(editPool...)
	c.apply(`{apiVersion: metallb.io/v1beta1, kind: BGPPeer, metadata: {name: old},
  spec: {myASN: 64501, peerASN: 64500, peerAddress: 198.18.0.1, nodeSelectors: [{matchLabels: {no: node}}]}}`,
		inFairlead, "--dry-run=server")
	workloads := c.kubectl(inFairlead, "get", "deployments,daemonsets", "--output=yaml")
	if strings.Contains(strings.ToLower(workloads), "metallb-only") || strings.Contains(workloads, "METALLB_ONLY") {
		c.Errorf("parts of MetalLB's pods are left:\n%s", workloads)
	}
	if answer, _ := c.try("", "kubectl", "auth", "can-i", "update", "services", "--subresource=status",
		"--as=system:serviceaccount:metallb-system:speaker"); answer != "no\n" {
		c.Errorf("has the speaker kept MetalLB's permissions? %q", answer)
	}
}

func replacementAppliesOverMetalLB(c *cluster) {
	address := c.installMetalLBShape(220, "", c.applyMetalLBShape)
	c.kubectl("apply", "-f", replacement)
	c.mustPassOtherInstallersWaits()
	c.waitForRollout()
	c.mustHaveReplacedMetalLB(address)
	c.mustBeUnchangedBy(c.run("fairlead", "manifests", "--replace-metallb"))
}

func replacementAppliesServerSide(c *cluster) {
	c.installMetalLBShape(235, "", c.applyMetalLBShape)
	c.kubectl("patch", "crd", "bgppeers.metallb.io", "--type=merge",
		`--patch={"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
	c.kubectl("apply", "--server-side", "--force-conflicts", "-f", replacement)
	c.mustHaveNothingOfMetalLB()
}

func waitsPassAfterUpgrade(c *cluster) {
	c.apply(c.run("fairlead", "manifests", "--replace-metallb", "--image", nextImage))
	c.mustPassOtherInstallersWaits()
}

// mustPassOtherInstallersWaits runs each wait once, as Kubespray and k3s-ansible do.
func (c *cluster) mustPassOtherInstallersWaits() {
	c.Helper()
	const controller = "--selector=component=controller,app=metallb"
	c.kubectl(inFairlead, "rollout", "status", "deployment", controller, "--timeout=2m")
	// Seconds pass between Ansible's tasks, in which Kubernetes deletes the old ReplicaSet.
	c.wait("one ReplicaSet", func() error {
		if names := c.fields("{.items[*].metadata.name}", inFairlead, "replicasets", controller); len(names) != 1 {
			return fmt.Errorf("there are %v", names)
		}
		return nil
	})
	for _, wait := range [][]string{
		{"deployment", "controller", "--for=condition=Available=True"},
		{"pods", "--selector=component=controller", "--for=jsonpath={.status.phase}=Running"},
		{"pods", controller, "--for=condition=Ready"},
		{"replicasets", controller, "--for=jsonpath={.status.readyReplicas}=1"},
		{"replicasets", controller, "--for=jsonpath={.status.fullyLabeledReplicas}=1"},
		{"replicasets", controller, "--for=jsonpath={.status.availableReplicas}=1"},
	} {
		c.kubectl(append([]string{inFairlead, "wait", "--timeout=240s"}, wait...)...)
	}
	c.kubectl(inFairlead, "get", "endpoints", "metallb-webhook-service", "webhook-service")
}

func migrateReplacesManifest(c *cluster) {
	address := c.installMetalLBShape(225, "", c.applyMetalLBShape)
	state := func() string {
		return c.kubectl(inFairlead, "get",
			"deployments,daemonsets,roles,configmaps,secrets,validatingwebhookconfigurations,customresourcedefinitions",
			"--output=custom-columns=:.metadata.uid,:.metadata.generation")
	}
	before, backup := state(), filepath.Join(c.TempDir(), "backup")
	c.must(hasAll(c.run("fairlead", "migrate", "--backup", backup), "stop MetalLB's controller", "--apply"))
	if _, err := os.Stat(backup); err == nil {
		c.Error("a dry run wrote a backup")
	}
	// Port 1 of the node itself, where no registry listens.
	_, err := c.try("", "fairlead", "migrate", "--apply", "--backup", backup+"-0",
		"--image=localhost:1/fairlead:absent")
	c.must(hasAll(fmt.Sprint(err), "exit status 1", "cannot run localhost:1/fairlead:absent"))
	if after := state(); after != before {
		c.Fatalf("a dry run, or a run without the image, changed\n%s to\n%s", before, after)
	}

	speakers := []string{inFairlead, "get", "pods", "--selector=component=speaker", "--output=name"}
	running := c.kubectl(speakers...)
	c.must(hasAll(c.migrateUntil("beside MetalLB's", os.Interrupt), "MetalLB is back", "exit status 1"))
	if now := c.kubectl(speakers...); now != running {
		c.Fatalf("MetalLB's speakers were\n%s and after Ctrl-C are\n%s", running, now)
	}

	c.run("fairlead", "migrate", "--apply", "--backup", backup)
	c.mustHaveReplacedMetalLB(address)
	c.must(hasAll(c.run("fairlead", "migrate"), "nothing to do"))
	c.must(hasAll(c.run("cat", backup+"/addresses.txt"), "default/web "+address))
	c.must(hasAll(c.run("cat", backup+"/observed.json"), `"asked":["`+address+`"]`, `"subnets":["`))
	c.must(hasAll(c.kubectl("apply", "--dry-run=server", "-f", backup+"/configuration.yaml"),
		"ipaddresspool.metallb.io/lan", "l2advertisement.metallb.io/lan"))
	c.must(hasAll(c.kubectl("apply", "--dry-run=server", "-f", backup+"/metallb.yaml"),
		"daemonset.apps/speaker", "metallb-webhook-configuration"))
	c.kubectl("apply", "--server-side", "-f", replacement)
}

func migrateReplacesHelm(c *cluster) {
	address := c.installMetalLBShape(230, "example.com/lan", func(values string) {
		c.run("helm", "upgrade", "--install", "metallb", metalLBShape, inFairlead, "--set", values)
	})

	// The first go is killed once MetalLB's controller is gone.
	c.must(hasAll(c.migrateUntil("install Fairlead's CRDs", os.Kill), "killed"))

	var report struct{ Steps []struct{ Done bool } }
	backup := filepath.Join(c.TempDir(), "second")
	c.must(json.Unmarshal([]byte(c.run("fairlead", "migrate", "--apply", "-o", "json", "--backup", backup)), &report))
	if len(report.Steps) == 0 || slices.Contains(report.Steps, struct{ Done bool }{false}) {
		c.Errorf("the second go reports %+v", report)
	}
	c.mustHaveReplacedMetalLB(address)
	if _, err := c.try("", "helm", "uninstall", "metallb", inFairlead); err == nil {
		c.Error("Helm could still uninstall MetalLB, and its CRDs with it")
	}
	c.waitForNone("all,serviceaccounts,clusterroles,clusterrolebindings", "--all-namespaces",
		"--selector=app.kubernetes.io/name=metallb")

	// The objects of MetalLB's shape answer for nothing.
	_, err := c.try("", "fairlead", "migrate", "--undo", "--apply", "--backup", backup)
	c.must(hasAll(fmt.Sprint(err), "MetalLB's is not, for "+address, "Fairlead is back"))
	c.mustHaveReplacedMetalLB(address)
	c.run("fairlead", "migrate", "--undo", "--apply", "--force", "--backup", backup)
	c.waitForNone("all,serviceaccounts,clusterroles", "--all-namespaces", "--selector="+fairleadLabel)
	c.run("helm", "upgrade", "metallb", metalLBShape, inFairlead, "--set", "class=example.com/other")
	c.run("helm", "uninstall", "metallb", inFairlead)
}

// migrateUntil starts a migration, and sends it a signal when it prints a text. It returns all that it printed, and how
// it ended.
func (c *cluster) migrateUntil(text string, signal os.Signal) string {
	command := c.command("fairlead", "migrate", "--apply", "--backup", filepath.Join(c.TempDir(), "first"))
	output, err := command.StdoutPipe()
	c.must(err)
	command.Stderr = command.Stdout
	c.must(command.Start())
	var printed strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if fmt.Fprintln(&printed, lines.Text()); strings.Contains(lines.Text(), text) {
			c.must(command.Process.Signal(signal))
		}
	}
	return fmt.Sprint(&printed, command.Wait())
}
