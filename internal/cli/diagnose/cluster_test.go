package diagnose

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube"
)

// cluster is an API server that only lists and watches. Whatever else it is asked, it forbids.
type cluster struct {
	t   *testing.T
	api *kube.Inspector

	mu sync.Mutex
	// events has every write. An object's resourceVersion is its place there, from 1.
	events []event
	// forbidden has entries such as "list pods".
	forbidden map[string]bool
	lists     int
	writes    []string
}

type event struct {
	Type   string                     `json:"type"`
	Object *unstructured.Unstructured `json:"object"`
}

// listKinds has the built-in kinds, whose lists the typed clients check.
var listKinds = map[string]string{
	"services": "Service", "nodes": "Node", "namespaces": "Namespace", "configmaps": "ConfigMap", "secrets": "Secret",
	"pods": "Pod", "leases": "Lease", "endpointslices": "EndpointSlice",
}

// newCluster has a running controller, two nodes with running speakers, and a pool.
func newCluster(t *testing.T, objects ...string) *cluster {
	c := &cluster{t: t, forbidden: map[string]bool{}}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	var err error
	if c.api, err = kube.NewInspector(&rest.Config{Host: server.URL}); err != nil {
		t.Fatal(err)
	}
	c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: default}}`, pool("10.0.0.200-10.0.0.209"),
		`{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: lan, namespace: $NS}}`,
		lease(kube.LeaderLease, "leader", time.Hour), deployment(""), daemonSet("", ""))
	for _, name := range []string{"birch", "cedar"} {
		c.apply(node(name, ""), speaker(name, ""), speakerLease(name, time.Hour))
	}
	c.apply(objects...)
	return c
}

func (c *cluster) apply(objects ...string) { c.record("MODIFIED", objects) }

func (c *cluster) delete(objects ...string) { c.record("DELETED", objects) }

func (c *cluster) record(kind string, objects []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, text := range objects {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "$NS", config.DefaultNamespace)), object); err != nil {
			c.t.Fatalf("%s: %v", text, err)
		}
		object.SetResourceVersion(fmt.Sprint(len(c.events) + 1))
		c.events = append(c.events, event{kind, object})
	}
}

func (c *cluster) forbid(requests ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, request := range requests {
		c.forbidden[request] = true
	}
}

// listed returns how many lists have been asked for.
func (c *cluster) listed() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lists
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	query, resource, verb := r.URL.Query(), path.Base(r.URL.Path), "list"
	if query.Has("watch") {
		verb = "watch"
	}
	c.mu.Lock()
	events, refused := c.events, c.forbidden[verb+" "+resource] || r.Method != http.MethodGet
	if r.Method != http.MethodGet && !query.Has("dryRun") && resource != "subjectaccessreviews" {
		c.writes = append(c.writes, r.Method+" "+r.URL.Path)
	}
	if verb == "list" {
		c.lists++
	}
	c.mu.Unlock()
	version, rest := splitVersion(r.URL.Path)
	namespace := ""
	if len(rest) > 2 {
		namespace, rest = rest[1], rest[2:]
	}
	selector, _ := labels.Parse(query.Get("labelSelector"))
	matches := func(o *unstructured.Unstructured) bool {
		plural, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
		return plural.Resource == resource && (namespace == "" || o.GetNamespace() == namespace) &&
			selector.Matches(labels.Set(o.GetLabels()))
	}
	named := current(events, func(o *unstructured.Unstructured) bool {
		return o.GetKind() == "ConfigMap" && o.GetNamespace() == namespace &&
			slices.Equal(rest, []string{"configmaps", o.GetName()})
	})
	switch {
	case !refused && len(named) > 0:
		_ = json.NewEncoder(w).Encode(named[0]) // The client may have gone.
	case refused || len(rest) > 1:
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Forbidden", "code": 403,
			"message": "you cannot use resource"}`)
	case verb == "watch":
		c.watch(w, r, matches)
	default:
		items, _ := json.Marshal(current(events, matches))
		fmt.Fprintf(w, `{"apiVersion": %q, "kind": "%sList", "metadata": {"resourceVersion": "%d"}, "items": %s}`,
			version, listKinds[resource], len(events), items)
	}
}

func splitVersion(urlPath string) (version string, rest []string) {
	parts := strings.Split(urlPath, "/")[1:]
	if parts[0] == "api" {
		return parts[1], parts[2:]
	}
	return parts[1] + "/" + parts[2], parts[3:]
}

func current(events []event, matches func(*unstructured.Unstructured) bool) []*unstructured.Unstructured {
	byName := map[string]*unstructured.Unstructured{}
	for _, e := range events {
		if name := e.Object.GetNamespace() + "/" + e.Object.GetName(); matches(e.Object) {
			if byName[name] = e.Object; e.Type == "DELETED" {
				delete(byName, name)
			}
		}
	}
	objects := []*unstructured.Unstructured{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		objects = append(objects, byName[name])
	}
	return objects
}

func (c *cluster) watch(w http.ResponseWriter, r *http.Request, matches func(*unstructured.Unstructured) bool) {
	var sent int
	_, _ = fmt.Sscan(r.URL.Query().Get("resourceVersion"), &sent)
	for delay := time.Duration(0); kube.Sleep(r.Context(), delay); delay = 20 * time.Millisecond {
		c.mu.Lock()
		events := c.events[sent:]
		c.mu.Unlock()
		for _, e := range events {
			if sent++; matches(e.Object) {
				_ = json.NewEncoder(w).Encode(e) // The client may have gone.
			}
		}
		w.(http.Flusher).Flush()
	}
}

func (c *cluster) read() *Snapshot {
	c.t.Helper()
	s, err := Read(c.t.Context(), c.api, Target{})
	if err == nil {
		err = s.Complete()
	}
	if err != nil {
		c.t.Fatal(err)
	}
	return s
}

func pool(addresses string) string {
	return `{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: lan, namespace: $NS},
  spec: {addresses: [` + addresses + `]}}`
}

func node(name, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {%s},
  status: {conditions: [{type: Ready, status: "True"}]}}`, name, spec)
}

// lease makes a Lease of an hour that has so long left.
func lease(name, holder string, left time.Duration) string {
	renewed := time.Now().Add(left - time.Hour).UTC().Format("2006-01-02T15:04:05.000000Z")
	return fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease,
  metadata: {name: %s, namespace: $NS, labels: {fairlead.io/speaker: "true"}},
  spec: {holderIdentity: %s, leaseDurationSeconds: 3600, renewTime: %q}}`, name, holder, renewed)
}

func speakerLease(node string, left time.Duration) string {
	return lease(kube.LeaseName(node), node, left)
}

func speaker(node, status string) string {
	return fmt.Sprintf(`{apiVersion: fairlead.io/v1alpha1, kind: Speaker, metadata: {name: %s, namespace: $NS},
  status: {version: dev, links: [{name: eth0, mac: "02:00:00:00:00:%02x", addresses: [10.0.0.%[2]d/24]}], %s}}`,
		node, node[0], status)
}

func roleWorkload(kind, role, spec, status string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s, namespace: $NS, generation: 2,
  labels: {app.kubernetes.io/name: fairlead, component: %[2]s}},
  spec: {template: {spec: {containers: [{name: %[2]s, image: fairlead}]}}, %s}, status: {%s}}`,
		kind, role, spec, status)
}

func deployment(status string) string {
	return roleWorkload("Deployment", "controller", "", status)
}

func daemonSet(spec, status string) string { return roleWorkload("DaemonSet", "speaker", spec, status) }

func rolePod(role, node, state string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s-%s, namespace: $NS,
  labels: {app.kubernetes.io/name: fairlead, component: %[1]s}}, spec: {nodeName: %[2]s},
  status: {containerStatuses: [{image: fairlead, state: {%s}}]}}`, role, node, state)
}

func service(name, address, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: default, uid: %[1]s},
  spec: {type: LoadBalancer, clusterIPs: [10.96.0.9], ports: [{port: 80, protocol: TCP}], %[3]s},
  status: {loadBalancer: {ingress: [{ip: %[2]s}]}}}`, name, address, spec)
}

func endpoints(service string) string {
	return fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
  metadata: {name: %s, namespace: default, labels: {kubernetes.io/service-name: %[1]s}},
  ports: [{port: 80, protocol: TCP}],
  endpoints: [{addresses: [10.244.0.2], nodeName: birch, conditions: {ready: true}}]}`, service)
}

func answeredBy(node, service, address string) string {
	return fmt.Sprintf(`{apiVersion: metallb.io/v1beta1, kind: ServiceL2Status, metadata: {name: %s-%s, namespace: $NS},
  status: {node: %[1]s, serviceNamespace: default, serviceName: %[2]s, interfaces: [{name: eth0}], addresses: [%s]}}`,
		node, service, address)
}

// announced makes a Service that birch answers for.
func announced(name, address string) []string {
	return []string{service(name, address, ""), endpoints(name), answeredBy("birch", name, address)}
}
