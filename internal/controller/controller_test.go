package controller

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/monitor"
)

const (
	lanPool = `{"apiVersion":"metallb.io/v1beta1","kind":"IPAddressPool","metadata":{"namespace":"lb","name":"lan"},
		"spec":{"addresses":["10.0.0.1-10.0.0.9"]}}`
	newService = `{"metadata":{"namespace":"shop","name":"web","uid":"1","resourceVersion":"7"},
		"spec":{"type":"LoadBalancer","clusterIPs":["10.96.0.9"]}}`
	plainService = `{"metadata":{"namespace":"shop","name":"db"},"spec":{"clusterIPs":["10.0.0.1"]}}`
)

// listKinds has the kinds of list that a typed client decodes. A dynamic one takes any.
var listKinds = map[string]string{
	"services": "v1 Service", "nodes": "v1 Node", "namespaces": "v1 Namespace", "configmaps": "v1 ConfigMap",
	"secrets": "v1 Secret", "endpointslices": "discovery.k8s.io/v1 EndpointSlice",
	"leases": "coordination.k8s.io/v1 Lease",
}

// api is an API server whose objects never change. It lets the controller lead, and notes every other write.
type api struct {
	items map[string]string

	mu sync.Mutex
	// failures counts, by method and the path's last part, the requests that are yet to fail.
	failures map[string]int
	// requests are as in "PATCH /api/v1/... {...}", and end in "failed" if they did.
	requests []string
	lease    []byte
	encoding string
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Query().Get("watch") == "true" {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		return
	}
	body, _ := io.ReadAll(r.Body) // A request that was cut short fails the test by what it lacks.
	last := path.Base(r.URL.Path)
	request := r.Method + " " + r.URL.Path + " " + string(body)
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.failures[r.Method+" "+last] > 0:
		a.failures[r.Method+" "+last]--
		request += " failed"
		w.WriteHeader(http.StatusInternalServerError)
	case last == kube.LeaderLease || last == "leases" && r.Method == http.MethodPost:
		if len(body) > 0 {
			a.lease, a.encoding = body, r.Header.Get("Content-Type")
		}
		if w.Header().Set("Content-Type", a.encoding); a.lease == nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(a.lease)
	case r.Method == http.MethodGet:
		version, kind, typed := strings.Cut(listKinds[last], " ")
		if !typed {
			version, kind = "example.com/v1", "Any"
		}
		fmt.Fprintf(w, `{"apiVersion":%q,"kind":"%sList","metadata":{"resourceVersion":"9"},"items":[%s]}`,
			version, kind, a.items[last])
	default:
		fmt.Fprint(w, `{"apiVersion":"v1","kind":"Service"}`)
	}
	a.requests = append(a.requests, request)
}

// waitFor returns the position of the first request that has all the parts, and did not fail.
func (a *api) waitFor(t *testing.T, parts ...string) int {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		a.mu.Lock()
		requests := a.requests
		a.mu.Unlock()
		for i, request := range requests {
			matches := !strings.HasSuffix(request, "failed")
			for _, part := range parts {
				matches = matches && strings.Contains(request, part)
			}
			if matches {
				return i
			}
		}
		if time.Now().After(deadline) {
			t.Fatalf("no request has %q: %q", parts, requests)
		}
	}
}

func runController(t *testing.T, a *api) {
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "config")
	text := fmt.Sprintf("{apiVersion: v1, kind: Config, current-context: c, clusters: [{name: c, cluster: "+
		"{server: %q}}], contexts: [{name: c, context: {cluster: c}}]}", server.URL)
	if err := os.WriteFile(kubeconfig, []byte("---\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	log := slog.New(slog.DiscardHandler)
	client, err := kube.Connect("controller", kubeconfig, "lb", log)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { Run(ctx, client, Options{Log: log, Monitor: monitor.New()}) })
	t.Cleanup(func() { cancel(); running.Wait() })
}

func shop(failures map[string]int) *api {
	return &api{failures: failures, items: map[string]string{
		"ipaddresspools": lanPool, "services": newService + "," + plainService,
		"namespaces": `{"metadata":{"name":"shop"}}`,
	}}
}

func TestAnAddressIsWrittenOverTheVersionThatWasReadAndOnlyThenToldOf(t *testing.T) {
	a := shop(map[string]int{"PATCH status": 3})
	runController(t, a)
	written := a.waitFor(t, "PATCH", "/services/web/status", `"resourceVersion":"7"`, `"ip":"10.0.0.2"`)
	if told := a.waitFor(t, "POST", "/events", "IPAllocated"); told < written {
		t.Error("the Event came before the address")
	}
	a.waitFor(t, "PATCH", "/ipaddresspools/lan/status", `"assignedIPv4":1`, `"availableIPv4":7`, "cluster IP")
	a.waitFor(t, "PATCH", "/configmaps/fairlead-state", "10.0.0.1-10.0.0.9")
}

func TestNothingIsDecidedFromHalfThePicture(t *testing.T) {
	a := shop(map[string]int{"GET nodes": 2, "GET histories": 1000})
	runController(t, a)
	if a.waitFor(t, "PATCH", "/services/web/status") < a.waitFor(t, "GET", "/nodes") {
		t.Error("an address was given out before the nodes were known")
	}
}
