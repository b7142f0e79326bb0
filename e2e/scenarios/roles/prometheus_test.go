package roles_test

import (
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// fromGuide returns the block of code in the operating guide that begins with a text.
func fromGuide(t *testing.T, start string) string {
	guide, err := os.ReadFile(lab.Path("docs/guide/operate.md"))
	block := regexp.MustCompile("(?m)^" + start + "[^`]*").Find(guide)
	if block == nil {
		t.Fatalf("the guide has no block that begins with %q: %v", start, err)
	}
	return string(block)
}

func TestSlowPrometheusScrapesAsTheGuideSays(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy(), lab.ExpectDenials())
	node := l.Nodes[0]
	set, err := l.Kube.AppsV1().DaemonSets(l.Namespace).Get(t.Context(), "speaker", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.Name, pod.Spec.NodeName = "speaker", node.Name
	if _, err := l.Kube.CoreV1().Pods(l.Namespace).Create(t.Context(), pod, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	l.Kubectl("-n", l.Namespace, "patch", "pod/speaker", "--subresource=status",
		fmt.Sprintf(`--patch={"status":{"phase":"Running","podIP":%[1]q,"podIPs":[{"ip":%[1]q}]}}`, node.IPv4))

	// Every install of Prometheus has an account that may find pods.
	l.Shell(`kubectl create namespace monitoring && kubectl -n monitoring create serviceaccount prometheus &&
		kubectl create clusterrole discovery --verb=list,watch --resource=pods &&
		kubectl create clusterrolebinding discovery --clusterrole=discovery --serviceaccount=monitoring:prometheus`)
	l.WriteFile("token", strings.TrimSpace(l.Kubectl("-n", "monitoring", "create", "token", "prometheus")))
	l.Shell(fromGuide(t, "kubectl create clusterrolebinding"))
	l.WriteFile("prometheus.yaml", "global: {scrape_interval: 2s}\n"+fromGuide(t, "scrape_configs:"))

	const asInAPod = `mount -t tmpfs none /var/run && account=/var/run/secrets/kubernetes.io/serviceaccount &&
		mkdir -p $account && cp token $account/ && cp api.crt $account/ca.crt &&
		cp prometheus.yaml /var/run/ && cd /var/run &&
		exec prometheus --config.file=prometheus.yaml --storage.tsdb.path=.`
	prometheus := l.Client.Process("prometheus", "unshare", "--mount", "sh", "-c", asInAPod)
	prometheus.Env = []string{"KUBERNETES_SERVICE_HOST=" + l.Control.IPv4.String(), "KUBERNETES_SERVICE_PORT=6443"}
	prometheus.Start()

	// This is how the dashboard names a speaker.
	query := url.QueryEscape("fairlead_layer2_addresses * on (job, instance) group_left (node) fairlead_build_info")
	l.Wait("Prometheus to have scraped the speaker", func() error {
		answer, err := l.Client.Get(netip.AddrPortFrom(l.Client.IPv4, 9090), "/api/v1/query?query="+query)
		if err == nil && !strings.Contains(answer, `"node":"birch"`) {
			return fmt.Errorf("it answers %s", answer)
		}
		return err
	})
}
