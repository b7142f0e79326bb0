package cli_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestWaysInAndOut(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoInstall(), lab.NoKubeProxy(), lab.ExpectDenials())
	metalLB := func(helm, values string) {
		l.Shell(fmt.Sprintf("%s upgrade --install metallb %s -n metallb-system --create-namespace --set %s",
			helm, lab.Path("e2e/kind/testdata/metallb"), values))
	}
	metalLB("helm", "webhooks=false")
	l.Shell("kubectl label namespace metallb-system pod-security.kubernetes.io/{enforce,audit,warn}=privileged")
	l.Kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
	l.Apply(lab.DefaultPool)
	metalLB("helm", "webhooks=true")
	web := l.Service("web", lab.IPv4Only())
	l.OverwriteIngress(web, `[{"ip": "10.77.0.222"}]`)

	l.Story(t, "Ctrl-C puts MetalLB back", func(t *testing.T) {
		k, before := newKubelet(t, l), inventoryOf(l)
		k.workUntil(func() bool { return strings.Count(l.Kubectl("get", "pods", "-A"), "Running") == 2 })
		command := l.StartFairlead("migrate", "--apply", "--backup", "interrupted")
		k.workUntil(l.Nodes[0].Speaker.Running)
		command.Signal(syscall.SIGINT)
		k.workUntil(func() bool { return !command.Running() })
		if command.WaitExit() != 1 || !strings.Contains(command.Log(), "MetalLB is back") {
			t.Fatal(command.Log())
		}
		mustHold(t, l, before)
	})
	for i, helm := range []string{"helm", "helm3"} {
		l.Story(t, helm+" adopts a migration, and MetalLB can be upgraded after its undoing", func(t *testing.T) {
			k, before, backup := newKubelet(t, l), inventoryOf(l), filepath.Join(l.Dir, "it's "+helm)
			printed := k.run("migrate", "--apply", "--backup", backup)
			if said := l.Kubectl("get", "svc/web", "-o", "jsonpath={.status}"); !strings.Contains(said, `"True"`) {
				t.Fatalf("migrate has ended, and the Service says %s", said)
			}
			l.Shell(strings.Replace(commandIn(t, printed, "fairlead manifests"), "kubectl apply", "kubectl diff", 1))
			adoptAndUpgrade(t, l, helm, commandIn(t, printed, "helm install"))
			k.run("migrate", "--undo", "--apply", "--backup", backup)
			mustHold(t, l, before)
			l.Shell(commandIn(t, printed, "fairlead migrate") + " | grep 'nothing to do'")
			// A class that no Service has changes the arguments, and the next upgrade changes them back.
			metalLB(helm, fmt.Sprint("webhooks=true,class=example.com/lan", i))
			metalLB(helm, "webhooks=true")
		})
	}
	l.Shell("helm uninstall metallb -n metallb-system && kubectl delete pods -A --all --force")
	for helm, flag := range map[string]string{"helm": "--server-side=false", "helm3": ""} {
		l.Story(t, helm+" adopts a kubectl install, and uninstall leaves the configuration", func(t *testing.T) {
			uninstallsAfterAdoption(t, l, web, helm, flag)
		})
	}
}

func uninstallsAfterAdoption(t *testing.T, l *lab.Lab, web *lab.Service, helm, flag string) {
	k := newKubelet(t, l)
	l.Shell("fairlead manifests --pool 10.77.0.150-160 | kubectl apply -f -")
	l.Kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
	l.Apply(lab.DefaultPool)
	k.workUntil(func() bool { return l.Controller.Running() && l.Nodes[0].Speaker.Running() })
	web.WaitReady()
	l.Kubectl("-n", l.Namespace, "wait", "--for=condition=Ready", "ipaddresspool/lan")
	adoptAndUpgrade(t, l, helm,
		"helm install fairlead manifests/chart -n metallb-system --set pool=10.77.0.150-160 --take-ownership "+flag)

	before := inventoryOf(l)
	k.run("uninstall", "--dry-run")
	if after := inventoryOf(l); after != before {
		t.Fatalf("a dry run changed\n%s\nto\n%s", before, after)
	}
	l.WaitPrints("fairlead uninstall -n default", 1, "add --namespace metallb-system")
	k.run("uninstall")
	mustHold(t, l, `configmap/fairlead-config
customresourcedefinition.apiextensions.k8s.io/ipaddresspools.metallb.io
customresourcedefinition.apiextensions.k8s.io/l2advertisements.metallb.io
ipaddresspool.metallb.io/lan
l2advertisement.metallb.io/lan
service/web
`)
	l.Shell("fairlead uninstall | grep 'nothing to do'")
}

// commandIn returns the command that migrate has printed and that begins so.
func commandIn(t *testing.T, printed, start string) string {
	t.Helper()
	command := regexp.MustCompile(`(?m)^  ` + start + `.*`).FindString(printed)
	if command == "" {
		t.Fatalf("no %s in:\n%s", start, printed)
	}
	return command
}

// adoptAndUpgrade runs a helm install command, and then two upgrades that change what was there before it.
func adoptAndUpgrade(t *testing.T, l *lab.Lab, helm, install string) {
	t.Helper()
	chart := lab.Path("manifests/chart")
	l.Shell(strings.NewReplacer("helm install", helm+" install", "manifests/chart", chart).Replace(install))
	for _, step := range []string{"debug", "warn"} {
		l.Shell(fmt.Sprintf("%s upgrade fairlead %s -n metallb-system --reuse-values "+
			"--set logLevel=%s,image.tag=%[3]s,speaker.tolerations[0].key=%[3]s", helm, chart, step))
		set := l.Kubectl("-n", l.Namespace, "get", "daemonset/speaker", "-o", "jsonpath={.spec}")
		for _, want := range []string{"--log-level=" + step, "fairlead:" + step, `"tolerations":[{"key":"` + step} {
			if !strings.Contains(set, want) {
				t.Fatalf("no %s in %s", want, set)
			}
		}
	}
}

// inventoryOf lists, by name, the objects that either load balancer might have made.
func inventoryOf(l *lab.Lab) string {
	return l.Shell(`custom=$(kubectl get crds -o 'jsonpath={range .items[*]},{.metadata.name}{end}')
		kubectl get -A -o name "crds,deployments,daemonsets,services,serviceaccounts,configmaps,secrets,leases,roles,\
rolebindings,clusterroles,clusterrolebindings,validatingwebhookconfigurations$custom" |
		grep -vE '/(system:|apiserver-|extension-|kube|admin$|cluster-admin$|edit$|view$)' | LC_ALL=C sort`)
}

// mustHold checks that the cluster has just these objects, that Service web has its address, and that no status holds a
// condition.
func mustHold(t *testing.T, l *lab.Lab, want string) {
	t.Helper()
	if got := inventoryOf(l); got != want {
		t.Fatalf("the cluster has\n%s\nand should have\n%s", got, want)
	}
	statuses := l.Kubectl("get", "services,ipaddresspools,l2advertisements", "-A", "-o", "jsonpath={..status}")
	if strings.Contains(statuses, "Ready") || !strings.Contains(statuses, "10.77.0.222") {
		t.Fatalf("the statuses are %s", statuses)
	}
}
