//go:build kind

package kind

import (
	"net"
	"strings"
	"testing"
)

// kubeadmConfig is where kind leaves, on each node, the configuration with which it ran kubeadm.
const kubeadmConfig = "/kind/kubeadm.conf"

func TestSlowControlPlaneOnKind(t *testing.T) {
	c := newCluster(t)
	c.loadImage()
	c.tell(t,
		story{"a DaemonSet holds the API server's address, and outlasts an uninstall", daemonSetHoldsAddress},
		story{"kubeadm init works through an address that a static pod holds", kubeadmInitsThroughAddress},
		story{"a worker joins through it", workerJoinsThroughAddress},
		story{"a second control-plane node joins, and serves when the first's API server stops", secondServerJoins})
}

func (c *cluster) onNode(node, stdin, script string) string {
	c.Helper()
	return c.pipe(stdin, "docker", "exec", "--interactive", node, "sh", "-ec", script)
}

func daemonSetHoldsAddress(c *cluster) {
	address := c.address4(190)
	c.apply(c.run("fairlead", "manifests", "--control-plane", address))
	c.kubectl(inFairlead, "rollout", "status", "daemonset/control-plane", "--timeout="+waitLimit.String())
	// The address is not in this cluster's certificate.
	through := []string{"--server=https://" + net.JoinHostPort(address, "6443"), "--tls-server-name=kubernetes"}
	c.waitFor(append(through, "get", "--raw=/readyz"), "ok")
	c.run("fairlead", "uninstall")
	c.kubectl(append(through, inFairlead, "delete", "daemonset,serviceaccount", "control-plane")...)
}

// The endpoint's address differs from the DaemonSet's, so that no host can know its MAC already.
func (c *cluster) endpoint() string { return net.JoinHostPort(c.address4(191), "6443") }

func (c *cluster) placeStaticPod(node string) {
	c.onNode(node, c.run("fairlead", "manifests", "--control-plane", c.address4(191), "--static-pod"),
		"mkdir -p /etc/kubernetes/manifests && cat >/etc/kubernetes/manifests/fairlead.yaml")
}

// kubeadmInitsThroughAddress builds the cluster anew on kind's nodes, which keep only their images.
func kubeadmInitsThroughAddress(c *cluster) {
	first := c.nodes[0]
	for i := len(c.nodes) - 1; i >= 0; i-- {
		c.onNode(c.nodes[i], "", "kubeadm reset --force && "+
			"sed -i 's/"+first+":6443/"+c.endpoint()+"/' "+kubeadmConfig)
	}
	c.placeStaticPod(first)
	c.onNode(first, "", "kubeadm init --config="+kubeadmConfig)
	c.must(hasAll(c.onNode(first, "", "cat /etc/kubernetes/admin.conf"), "server: https://"+c.endpoint()))
	// From here on this machine, too, knows the cluster only by that address.
	c.run("docker", "cp", first+":/etc/kubernetes/admin.conf", c.dir+"/kubeconfig")
	c.waitFor([]string{"--namespace=kube-system", "get", "pod/fairlead-control-plane-" + first}, "1/1", "Running")
	if own := c.onNode(first, "", "ip address"); strings.Contains(own, c.address4(191)+"/") {
		c.Errorf("the address is on an interface:\n%s", own)
	}
}

func workerJoinsThroughAddress(c *cluster) {
	worker := c.nodes[1]
	c.onNode(worker, "", "kubeadm join --config="+kubeadmConfig)
	c.must(hasAll(c.onNode(worker, "", "cat /etc/kubernetes/kubelet.conf"), "server: https://"+c.endpoint()))
	c.kubectl("wait", "--for=condition=Ready", "node/"+worker, "--timeout="+waitLimit.String())
}

func secondServerJoins(c *cluster) {
	first, second := c.nodes[0], c.nodes[2]
	printed := strings.Fields(c.onNode(first, "",
		"kubeadm init phase upload-certs --upload-certs --config="+kubeadmConfig))
	join := c.onNode(first, "", "kubeadm token create --print-join-command --certificate-key="+printed[len(printed)-1])
	c.placeStaticPod(second)
	// The nodes have only the patches that their image brings, if any.
	c.onNode(second, "", strings.TrimSpace(join)+" --skip-phases=preflight"+
		" $([ ! -d /kind/patches ] || echo --patches=/kind/patches)")
	for _, pod := range []string{"fairlead-control-plane-", "kube-apiserver-"} {
		c.waitFor([]string{"--namespace=kube-system", "get", "pod/" + pod + second}, "1/1", "Running")
	}

	c.onNode(first, "", "rm /etc/kubernetes/manifests/kube-apiserver.yaml")
	c.wait("the first API server to have stopped", func() error {
		_, err := c.try("", "docker", "exec", first, "sh", "-c", "! grep -qsx kube-apiserver /proc/[0-9]*/comm")
		return err
	})
	c.waitFor([]string{"get", "nodes"}, first, second)
}
