package roles_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// helmInstall is a cluster that Helm installed Fairlead in, with one Service.
type helmInstall struct {
	*lab.Lab
	web *lab.Service
}

func TestInstallFromStartToEnd(t *testing.T) {
	t.Parallel()
	h := helmInstall{Lab: lab.New(t, lab.Nodes(2), lab.NoKubeProxy(), lab.NoInstall(), lab.ExpectDenials())}
	h.helm("install lb " + lab.Path("manifests/chart") + " --create-namespace --set pool=10.77.0.200-209")
	h.StartRoles()
	h.web = h.Service("web", lab.IPv4Only())
	h.web.WaitReady()

	h.Story(t, "a speaker's token writes only the objects of its node", h.tokenIsHeldToItsNode)
	h.Story(t, "a leader that cannot list yields, and stays out", h.leaderCannotList)
	h.Story(t, "the roles follow an etcd that was restored from a snapshot", h.etcdIsRestored)
	h.Story(t, "a Service is not Ready once every role has stopped", h.rolesStop)
	h.Story(t, "nor after helm uninstall, which waits for no pod", h.helmUninstalls)
}

func (h helmInstall) helm(arguments string) {
	h.Shell(fmt.Sprintf("HELM_CACHE_HOME=%q helm --namespace=%s %s", h.Dir, h.Namespace, arguments))
}

func (h helmInstall) tokenIsHeldToItsNode(t *testing.T) {
	const (
		lease   = "apiVersion: coordination.k8s.io/v1, kind: Lease"
		speaker = "apiVersion: fairlead.io/v1alpha1, kind: Speaker"
		state   = "apiVersion: metallb.io/v1beta1, kind: ConfigurationState"
		status  = "apiVersion: metallb.io/v1beta1, kind: ServiceL2Status"
	)
	h.WaitPrints("kubectl get configurationstates -n "+h.Namespace, 0, "controller", "speaker-birch", "speaker-cedar")
	for _, tt := range []struct {
		kind, name, more string
		allowed          bool
	}{
		{lease, "fairlead-speaker-birch", "", true},
		{speaker, "birch", "", true},
		{state, "speaker-birch", "", true},
		{status, "new", "status: {node: birch}", true},
		{lease, "fairlead-controller", "spec: {holderIdentity: birch}", false},
		{lease, "fairlead-speaker-cedar", "spec: {holderIdentity: birch}", false},
		{lease, "fairlead-speaker-birch", "spec: {holderIdentity: cedar}", false},
		{lease, "fairlead-speaker-new", "spec: {holderIdentity: birch}", false},
		{speaker, "cedar", "", false},
		{state, "controller", "", false},
		{state, "speaker-cedar", "", false},
		{status, "new", "status: {node: cedar}", false},
	} {
		object := fmt.Sprintf("---\n{%s, metadata: {name: %s, labels: {a: b}}, %s}", tt.kind, tt.name, tt.more)
		_, err := h.TryKubectl(object, "--kubeconfig="+h.Nodes[0].Speaker.Kubeconfig, "-n", h.Namespace,
			"apply", "--server-side", "--force-conflicts", "--validate=false", "--dry-run=server", "-f", "-")
		denied := strings.Contains(fmt.Sprint(err), ".speaker' denied request")
		if tt.allowed && err != nil || !tt.allowed && !denied {
			t.Errorf("%s: %v", object, err)
		}
	}
}

func (h helmInstall) leaderCannotList(t *testing.T) {
	h.Kubectl("-n", h.Namespace, "create", "serviceaccount", "limited")
	h.Kubectl("-n", h.Namespace, "create", "rolebinding", "limited", "--role=controller",
		"--serviceaccount="+h.Namespace+":limited")
	limited := h.AddController("limited")
	limited.Kubeconfig = h.KubeconfigOf("limited")
	h.Controller.Stop()
	limited.Start("--port=0")
	defer limited.Kill()
	limited.WaitLog("msg=leading")
	h.Controller.Start()
	h.Service("waiting", lab.IPv4Only()).WaitReady()
	limited.WaitLog("gives up its Lease", "services")

	h.Controller.Stop()
	h.Holds(time.Second, "the Lease to stay free", func() error {
		if holder := *leaderLease(t, h.Lab).HolderIdentity; holder != "" {
			return fmt.Errorf("%s holds it", holder)
		}
		return nil
	})
	h.Controller.Start()
	h.Controller.WaitReady()
}

func (h helmInstall) etcdIsRestored(*testing.T) {
	etcd := h.API.Etcd()
	etcd.Freeze()
	h.Control.Run("cp", "-r", h.Dir+"/etcd", h.Dir+"/snapshot")
	etcd.Thaw()
	lost := h.Service("lost", lab.IPv4Only(), lab.Pinned("10.77.0.209"))
	lost.WaitReady()
	addresses := lost.Addresses()

	h.API.Stop()
	etcd.Kill()
	h.Control.Run("sh", "-c", `cd "$0" && rm -r etcd && mv snapshot etcd`, h.Dir)
	etcd.Start()
	h.API.Start()
	h.WaitSilence(addresses...)
	h.Service("new", lab.IPv4Only()).WaitReady()
}

func (h helmInstall) readiness() string {
	return h.Kubectl("-n", "default", "get", "service/web",
		"-o=jsonpath={.status.conditions[*].status} {.status.conditions[*].reason} {.status.loadBalancer..ip}")
}

func (h helmInstall) rolesStop(t *testing.T) {
	ready := h.readiness()
	unknown := strings.Replace(ready, "True Announced", "Unknown NoController", 1)
	expect := func(when, want string) {
		t.Helper()
		if got := h.readiness(); got != want || ready == unknown {
			t.Errorf("%s: the Service says %q, want %q", when, got, want)
		}
	}
	h.Controller.Stop()
	expect("while the controller is being replaced", ready)
	h.Controller.Start()
	h.Controller.WaitReady()

	for _, node := range h.Nodes {
		node.Speaker.Signal(syscall.SIGTERM)
	}
	h.Controller.Stop()
	expect("with every role stopped", unknown)
	for _, node := range h.Nodes {
		node.Speaker.WaitExit()
	}
	h.StartRoles()
	h.web.WaitReady()

	status := func(text string) {
		h.Kubectl("-n", h.Namespace, "patch", "deployment/controller", "--subresource=status", "--type=merge",
			`--patch={"status":`+text+`}`)
	}
	status(`{"replicas":1,"unavailableReplicas":1}`)
	h.Controller.Stop()
	expect("with a next pod that never starts", unknown)
	status(`{"unavailableReplicas":0}`)
	h.Controller.Start()
	h.web.WaitReady()

	h.Kubectl("-n", h.Namespace, "scale", "deployment/controller", "--replicas=0")
	h.Controller.Stop()
	expect("with the controller scaled to 0", unknown)
	h.Controller.Start()
	h.web.WaitReady()
}

func (h helmInstall) helmUninstalls(t *testing.T) {
	h.helm("uninstall lb")
	h.Controller.Stop()
	if got := h.readiness(); !strings.HasPrefix(got, "Unknown NoController 10.77.0.") {
		t.Errorf("the Service says %q", got)
	}
	for _, node := range h.Nodes {
		node.Speaker.Kill()
	}
	h.Fairlead("uninstall")
	left := h.Kubectl("get", "serviceaccounts,clusterroles,clusterrolebindings,validatingadmissionpolicies", "-A",
		"--selector=app.kubernetes.io/name=fairlead", "-o=name")
	if left != "" {
		t.Errorf("fairlead uninstall leaves:\n%s", left)
	}
}
