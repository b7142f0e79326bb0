package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/cli/observe"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube"
)

// fakeCluster is client-go's fake API server, plus dry runs, deletion by selector, a kubelet that starts each pod at
// once, and what Fairlead's roles would then write.
type fakeCluster struct {
	*fake.FakeDynamicClient
	t *testing.T
	// writes has a line for each write that was let through, as in "delete deployments/controller".
	writes []string
	// refuse is asked before each write.
	refuse func(write string) bool
	// imageCheckStatus is the status that an image check's pod gets.
	imageCheckStatus string
	// speakerStatus is the status that the pod of Fairlead's speaker gets.
	speakerStatus string
	// verdict is the status and reason that Services get when Fairlead's speaker has started.
	verdict string
	// force is Options.Force.
	force bool
	// speaker is the status of birch's Speaker, and reports are whatever else that speaker writes.
	speaker, reports string
	// wire adds to what a node observes, before or after Fairlead's speakers have started.
	wire func(node string, afterwards bool, report *observe.Report)
	// metrics are what each pod serves, by its name and port.
	metrics map[string]string
	// metalLBLog is what MetalLB's speakers have printed.
	metalLBLog string
}

// birchAnswers is a wire on which birch answers for all addresses throughout.
func birchAnswers(node string, _ bool, report *observe.Report) {
	if node != "birch" {
		hear(report, "birch", "eth0")
	}
}

// hear adds an answer for each address that was asked for. A node's MAC is its name, and eth0 is on the subnet.
func hear(report *observe.Report, from, link string) {
	for _, addr := range report.Asked {
		report.Answers = append(report.Answers,
			observe.Answer{Address: addr, MAC: from, Link: link, OnSubnet: link == "eth0"})
	}
}

func (c *fakeCluster) Metrics(_ context.Context, _, pod string, port int32) ([]byte, error) {
	if text, served := c.metrics[fmt.Sprint(pod, ":", port)]; served {
		return []byte(text), nil
	}
	return nil, errRefused
}

func (c *fakeCluster) Log(_ context.Context, _, name, container string) ([]byte, error) {
	if container == "speaker" {
		return []byte(c.metalLBLog), nil
	}
	o, err := c.Tracker().Get(resourceOf(podKind), "metallb-system", name)
	if err != nil || c.wire == nil {
		return nil, errRefused
	}
	pod, err := kube.As[corev1.Pod](o.(*object))
	must(c.t, err)
	report := observe.Report{
		MACs: []string{pod.Spec.NodeName}, Subnets: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
	}
	for _, arg := range pod.Spec.Containers[0].Args {
		if addr, err := netip.ParseAddr(arg); err == nil {
			report.Asked = append(report.Asked, addr)
		}
	}
	c.wire(pod.Spec.NodeName, len(c.all(speakerKind)) > 0, &report)
	return json.Marshal(report)
}

const runningPod = "{phase: Running, containerStatuses: [{ready: true, state: {running: {}}}]}"

// touchedKinds are those that a procedure may write, but for the configuration.
var touchedKinds = slices.Concat(reportKinds, []kind{
	configMapKind, podKind, secretKind, serviceKind, accountKind, deploymentKind, daemonSetKind, frrKind,
	rbacKind("Role"), rbacKind("RoleBinding"), rbacKind("ClusterRole"), rbacKind("ClusterRoleBinding"),
	webhooksKind, policyKind, policyBindingKind, leaseKind, crdKind,
})

var errRefused = errors.New("refused by the test")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func resourceOf(k kind) schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(k)
	return plural
}

func newFakeCluster(t *testing.T, documents string) *fakeCluster {
	kinds := slices.Concat(touchedKinds, []kind{
		nodeKind, sliceKind, revisionKind, budgetKind,
		monitoringKind("PodMonitor"), monitoringKind("ServiceMonitor"), monitoringKind("PrometheusRule"),
	})
	for _, name := range append([]config.Kind{config.KindLegacyPool}, config.Kinds()...) {
		kinds = append(kinds, new(inventory).storedKind(string(name)))
	}
	lists := map[schema.GroupVersionResource]string{}
	for _, k := range kinds {
		lists[resourceOf(k)] = k.Kind + "List"
	}
	c := &fakeCluster{
		FakeDynamicClient: fake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists),
		t:                 t, refuse: func(string) bool { return false }, imageCheckStatus: "{phase: Succeeded}",
		speakerStatus: runningPod, verdict: `status: "True"`, wire: birchAnswers,
		speaker: "announcedCount: 1, links: [{announced: [192.0.2.241]}]",
	}
	c.add(documents)
	c.PrependReactor("*", "*", c.react)
	return c
}

func (c *fakeCluster) parse(document string) *object {
	o := &object{}
	must(c.t, yaml.Unmarshal([]byte(document), o))
	return o
}

func (c *fakeCluster) add(documents string) {
	for document := range strings.SplitSeq(documents, "\n---\n") {
		must(c.t, c.Tracker().Add(c.parse(document)))
	}
}

func (c *fakeCluster) react(action clienttesting.Action) (handled bool, _ runtime.Object, _ error) {
	var name string
	var dryRun []string
	var written *object
	switch a := action.(type) {
	case clienttesting.CreateActionImpl:
		written, dryRun = a.Object.(*object), a.CreateOptions.DryRun
	case clienttesting.UpdateActionImpl:
		written, dryRun = a.Object.(*object), a.UpdateOptions.DryRun
	case clienttesting.PatchActionImpl:
		name = a.Name
	case clienttesting.DeleteActionImpl:
		name = a.Name
	case clienttesting.DeleteCollectionActionImpl:
	default:
		return false, nil, nil
	}
	if len(dryRun) > 0 {
		return true, written, nil
	}
	if written != nil {
		name = written.GetName() + written.GetGenerateName()
	}
	write := fmt.Sprintf("%s %s/%s", action.GetVerb(), action.GetResource().Resource, name)
	if c.refuse(write) {
		return true, nil, errRefused
	}
	c.writes = append(c.writes, write)
	if a, ok := action.(clienttesting.DeleteCollectionActionImpl); ok {
		c.deletePods(a.ListRestrictions.Labels)
	}
	if action.GetVerb() == "create" {
		c.startPod(written)
	}
	if action.Matches("update", "daemonsets") && isFairlead(written) {
		c.deletePods(labels.SelectorFromSet(written.GetLabels()))
		c.startWorkload(written)
	}
	return false, nil, nil
}

func (c *fakeCluster) all(k kind) []unstructured.Unstructured {
	list, err := c.Tracker().List(resourceOf(k), k, "")
	must(c.t, err)
	return list.(*unstructured.UnstructuredList).Items
}

func (c *fakeCluster) deletePods(selector labels.Selector) {
	for _, pod := range c.all(podKind) {
		if selector.Matches(labels.Set(pod.GetLabels())) {
			must(c.t, c.Tracker().Delete(resourceOf(podKind), pod.GetNamespace(), pod.GetName()))
		}
	}
}

func (c *fakeCluster) startPod(created *object) {
	switch created.GroupVersionKind() {
	case podKind:
		created.SetName(fmt.Sprint(created.GetGenerateName(), len(c.writes)))
		created.Object["status"] = c.parse("{kind: Pod, status: " + c.imageCheckStatus + "}").Object["status"]
	case deploymentKind, daemonSetKind:
		c.startWorkload(created)
	}
}

func (c *fakeCluster) startWorkload(workload *object) {
	if slices.ContainsFunc(c.all(podKind), func(pod object) bool {
		return labels.Equals(pod.GetLabels(), workload.GetLabels())
	}) {
		return
	}
	status := runningPod
	if isFairlead(workload) && workload.GroupVersionKind() == daemonSetKind {
		status = c.speakerStatus
		c.report()
	}
	pod := c.parse("{apiVersion: v1, kind: Pod, spec: {nodeName: birch}, status: " + status + "}")
	pod.SetNamespace(workload.GetNamespace())
	pod.SetName(workload.GetLabels()[install.NameLabel] + "-" + workload.GetName())
	pod.SetLabels(workload.GetLabels())
	containers, _, _ := unstructured.NestedSlice(workload.Object, "spec", "template", "spec", "containers")
	must(c.t, unstructured.SetNestedSlice(pod.Object, containers, "spec", "containers"))
	must(c.t, c.Tracker().Add(pod))
}

// report writes what Fairlead's roles do once a speaker runs.
func (c *fakeCluster) report() {
	if len(c.all(speakerKind)) > 0 {
		return
	}
	c.add(`apiVersion: fairlead.io/v1alpha1
kind: Speaker
metadata: {name: birch, namespace: metallb-system, managedFields: [{manager: fairlead-speaker}]}
status: {` + c.speaker + `}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: fairlead-speaker-birch, namespace: metallb-system}}`)
	if c.reports != "" {
		c.add(c.reports)
	}
	conditions := c.parse("{kind: Pod, of: [{type: fairlead.io/Ready, " + c.verdict + "}]}").Object["of"]
	for _, service := range c.all(serviceKind) {
		must(c.t, unstructured.SetNestedField(service.Object, conditions, "status", "conditions"))
		must(c.t, c.Tracker().Update(resourceOf(serviceKind), &service, service.GetNamespace()))
	}
}

// contents returns every object that a migration could touch, as sorted YAML. It leaves out the CRDs' schemas.
func (c *fakeCluster) contents() string {
	var documents []string
	for _, k := range touchedKinds {
		for _, o := range c.all(k) {
			if k == crdKind {
				unstructured.RemoveNestedField(o.Object, "spec", "versions")
			}
			// Who wrote an object is no part of what it says.
			o.SetManagedFields(nil)
			o.SetUID("")
			unstructured.RemoveNestedField(o.Object, "metadata", "annotations")
			text, err := yaml.Marshal(o.Object)
			must(c.t, err)
			documents = append(documents, string(text))
		}
	}
	slices.Sort(documents)
	return strings.Join(documents, "---\n")
}

// plan plans a migration with the default values, and returns it with the directory of its backup.
func (c *fakeCluster) plan() (*Migration, string) {
	c.t.Helper()
	in, err := install.New()
	must(c.t, err)
	backup := filepath.Join(c.t.TempDir(), "backup")
	m, err := Plan(c.t.Context(), c, in, Options{Backup: backup, Timeout: time.Minute, Force: c.force})
	must(c.t, err)
	if config.Failed(m.Problems) {
		c.t.Fatalf("the plan has errors: %v", m.Problems)
	}
	return m, backup
}

func (c *fakeCluster) migrate() error {
	c.t.Helper()
	m, _ := c.plan()
	return m.Run(c.t.Context(), quietly)
}

func quietly(string) {}

// withMetalLB tells a story on fake time, which makes the pauses and timeouts instant.
func withMetalLB(t *testing.T, story func(*testing.T, *fakeCluster)) {
	documents, err := os.ReadFile("testdata/metallb.yaml")
	must(t, err)
	synctest.Test(t, func(t *testing.T) { story(t, newFakeCluster(t, string(documents))) })
}
