package roles_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// The hosts are all this machine, with a real API server, and no kubelet or containerd. e2e/kind has those.
func TestSlowPlaybookTakesTheInstallersInventories(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0), lab.NoInstall())
	for _, platform := range []string{"amd64", "arm64"} {
		l.WriteFile("dist/fairlead-image-linux-"+platform+".tar", "an image")
	}
	settings := l.WriteFile("settings.yaml", fmt.Sprintf(`
ansible_connection: local
ansible_python_interpreter: "{{ ansible_playbook_python }}"
fairlead_become: false
fairlead_cli: %q
fairlead_dist: %q
fairlead_image_folder: "%s/{{ inventory_hostname }}"
fairlead_ctr: "true"
fairlead_kubectl: sh %s
fairlead_path: %q
`, l.Build.Binary, l.Dir+"/dist", l.Dir+"/nodes",
		l.WriteFile("kubectl.sh", `case "$*" in *rollout*) ;; *) exec kubectl "$@" ;; esac`), os.Getenv("PATH")))
	// play returns what Ansible printed, followed by its exit code and the hosts that got the image.
	play := func(inventory, arguments string) string {
		return l.Shell(fmt.Sprintf(`cd %[1]q && rm -rf nodes && mkdir nodes
			HOME=%[1]q LC_ALL=C.UTF-8 ansible-playbook -i %q -e @%q %s %q </dev/null 2>&1 | cat
			echo "exit ${PIPESTATUS[0]}:" $(ls nodes)`, l.Dir, l.WriteFile("hosts.ini", inventory), settings, arguments,
			lab.Path(filepath.Join("manifests", "ansible", "fairlead.yml"))))
	}
	const kubespray = "[kube_control_plane]\na\n[etcd:children]\nkube_control_plane\n[kube_node]\nb\n[bastion]\nc\n"
	for _, tt := range []struct{ name, inventory, arguments, want string }{
		{"Kubespray's, with no pool", kubespray, "", "exit 0: a b"},
		{"k3s-ansible's", "[master]\na\n[node]\nb\n[proxmox]\nc\n[k3s_cluster:children]\nmaster\nnode\n",
			"-e fairlead_pool=10.77.0.240-250", "exit 0: a b"},
		{"that of k3s's own playbook", "[server]\na\n[agent]\nb\n[k3s_cluster:children]\nserver\nagent\n",
			"--limit b", "exit 0: b"},
		{"one with other groups", "[web]\na\n", "", "No host matches"},
		{"an empty one", "", "", "No host matches"},
		{"one with no server", "[kube_node]\na\n", "", "fairlead_server=HOST"},
	} {
		l.Story(t, tt.name, func(t *testing.T) {
			out := play(tt.inventory, tt.arguments)
			succeeded := strings.Contains(out, "exit 0")
			if !strings.Contains(out, tt.want) || succeeded != strings.Contains(tt.want, "exit 0") {
				t.Errorf("want %q in:\n%s", tt.want, out)
			}
		})
	}
	l.Story(t, "migrated values and the pool stay, and the control plane gets its address", func(t *testing.T) {
		l.Kubectl("-n", l.Namespace, "create", "configmap", "fairlead-migrated-values",
			"--from-literal=values.yaml={loadBalancerClass: example.com/lan, logLevel: warn}")
		l.WriteFile("mine.yaml", "logLevel: debug")
		out := play(kubespray, "-e fairlead_values=mine.yaml -e fairlead_control_plane=10.77.0.40")
		if !strings.Contains(out, "exit 0") {
			t.Fatal(out)
		}
		l.WaitPrints("kubectl get -o yaml daemonsets,configmaps -n "+l.Namespace, 0,
			"- --lb-class=example.com/lan", "- --log-level=debug", "10.77.0.240-250", "- --address=10.77.0.40")
	})
}
