//go:build kind

package kind

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func playbookInstalls(c *cluster) {
	// kind's nodes have neither SSH nor Python, so Ansible's modules run here and reach into each node for ctr.
	inventory := fmt.Sprintf(`
k8s_cluster:
  hosts: {%[1]s: {}, %[2]s: {}, %[3]s: {}}
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    fairlead_become: false
    fairlead_cli: %[4]s/fairlead
    fairlead_dist: %[4]s
    fairlead_image_folder: "%[4]s/{{ inventory_hostname }}"
    fairlead_ctr: "docker exec --interactive {{ inventory_hostname }} ctr"
    fairlead_kubectl: kubectl
    fairlead_path: %[5]q
kube_control_plane:
  hosts: {%[1]s: {}}
`, c.nodes[0], c.nodes[1], c.nodes[2], c.dir, os.Getenv("PATH"))
	path := filepath.Join(c.dir, "inventory.yaml")
	c.must(os.WriteFile(path, []byte(inventory), 0o600))
	c.createService("web")
	c.run("ansible-playbook", "--inventory", path,
		"--extra-vars", "fairlead_pool="+c.range4(200), checkout+"/manifests/ansible/fairlead.yml")
	c.mustServe("web")
	c.mustBeUnchangedBy(c.run("fairlead", "manifests", "--pool", c.range4(200)))
}

// mustBeUnchangedBy checks that a running Fairlead has written to nothing that it ships.
func (c *cluster) mustBeUnchangedBy(documents string) {
	c.Helper()
	c.pipe(documents, "kubectl", "diff", "-f", "-")
	for line := range strings.Lines(c.apply(documents)) {
		if !strings.HasSuffix(line, " unchanged\n") {
			c.Errorf("a second apply says: %s", line)
		}
	}
}

func rolesRideOutErrors(c *cluster) {
	c.kubectl("apply", "--kustomize", "testdata/tokens")
	c.createService("web")
	pods := []string{inFairlead, "get", "pods", "--output=name"}
	c.waitFor([]string{inFairlead, "get", "daemonset/speaker", "--output=jsonpath={.status.currentNumberScheduled}"},
		"3")
	c.waitFor(pods, "pod/controller-")
	for _, pod := range strings.Fields(c.kubectl(pods...)) {
		c.waitFor([]string{inFairlead, "logs", pod}, "refuses our token")
	}

	// The tokens are fixed while the API server refuses the controller's connections.
	node := c.fields("{.items[0].spec.nodeName}", inFairlead, "pods", "--selector=component=controller")[0]
	chain := "FORWARD"
	if node == c.nodes[0] {
		chain = "INPUT"
	}
	unblock := c.firewall(node,
		chain+" --source 10.244.0.0/16 --protocol tcp --dport 6443 --jump REJECT --reject-with tcp-reset")
	c.waitFor([]string{inFairlead, "logs", "deployment/controller"}, "cannot reach the API server")
	c.kubectl(inFairlead, "patch", "secret/tokens", fmt.Sprintf(`--patch={"stringData":{"controller":%q,"speaker":%q}}`,
		strings.TrimSpace(c.kubectl(inFairlead, "create", "token", "controller")),
		strings.TrimSpace(c.kubectl(inFairlead, "create", "token", "speaker"))))
	// A kubelet refreshes a pod's volumes when the pod changes, and otherwise only after a minute.
	touch := 0
	c.wait("the speakers to be ready", func() error {
		touch++
		c.kubectl(inFairlead, "annotate", "pods", "--all", "--overwrite", fmt.Sprint("touch=", touch))
		_, err := c.try("", "kubectl", inFairlead,
			"wait", "pods", "--selector=component=speaker", "--for=condition=Ready", "--timeout=3s")
		return err
	})
	unblock()
	c.waitForRollout()
	c.mustNotHaveRestarted()
}

func serviceSaysNoPool(c *cluster) {
	c.waitFor(readyCondition("web"), `"status":"False"`, "NoPool")
	c.waitFor([]string{"describe", "service", "web"}, "Warning", "there is no pool")
}

func oldConfigMapIsConverted(c *cluster) {
	old := fmt.Sprintf("address-pools:\n- name: old\n  protocol: layer2\n  addresses: [%s]\n", c.range4(215))
	c.kubectl(inFairlead, "create", "configmap", "config", "--from-literal=config="+old)
	c.waitFor([]string{inFairlead, "events", "--for=configmap/config"}, "Warning", "fairlead convert")
	c.waitFor(readyCondition("web"), "fairlead convert")
	c.apply(c.pipe(c.kubectl(inFairlead, "get", "configmap/config", "--output=yaml"), "fairlead", "convert", "-"))
	c.mustServe("web")
	c.mustNotHaveRestarted()
}

func poolIsAcceptedAtOnce(c *cluster) {
	c.kubectl("delete", "namespace", "metallb-system", "--ignore-not-found")
	unblock := c.firewall(c.nodes[0],
		"OUTPUT --destination 10.244.0.0/16 --match conntrack --ctstate NEW --jump REJECT")
	backend := c.fields("{.items[0].metadata.name}", "pods", "--selector=app=web")[0]
	if _, err := c.try("", "kubectl", "get", "--raw",
		"/api/v1/namespaces/default/pods/"+backend+":8080/proxy/"); err == nil {
		c.Fatal("the API server still reaches pods")
	}
	c.kubectl("apply", "--server-side", "-f", manifest)
	c.apply(layer2Pool("lan", c.range4(240), c.range6(0)))
	c.createService("web", dualStack)
	if pages := c.mustServe("web"); len(pages) != 2 {
		c.Fatalf("got %v, want a page over each family", pages)
	}
	unblock()
	c.waitForRollout()

	versions := func() []string {
		return c.fields(`{range .items[*]}{.metadata.name}/{.metadata.generation}/`+
			`{.metadata.managedFields[?(@.manager=="kubectl")].time} {end}`, "-f", manifest)
	}
	before := versions()
	c.kubectl("diff", "--server-side", "-f", manifest)
	c.kubectl("apply", "--server-side", "-f", manifest)
	if after := versions(); !slices.Equal(before, after) {
		c.Errorf("a second apply changed\n%v to\n%v", before, after)
	}
}
