// Package lab builds a Kubernetes cluster and its LAN out of network namespaces, so that tests, the demo and the
// benchmarks can watch Fairlead from outside: a real etcd, kube-apiserver and kube-proxy, the shipped manifest and
// RBAC, the real binary with no more privilege than its pods get, and real packets. There is no kubelet and no
// controller manager, so Nodes stay Ready, EndpointSlices are written by the lab, and nothing is garbage-collected.
//
//	10.77.0.0/24, fd77::/64
//	──┬─────────┬─────────┬──────────┬───────────┬───────────┬── … ──┬────────
//	gateway   control   backend   observer     birch       cedar    client
//	  .1        .2        .3        .4          .11         .12      .100
//	         API server  serves    asks who    kube-proxy, speaker
//	         controller  Services  answers     and one pod each
//
// Every lab has namespaces of its own, so several run side by side with the same addresses. A method that cannot do
// its job fails the story through T, and must be called from the story's goroutine.
package lab

import (
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
)

// Lab is one cluster and its LAN.
type Lab struct {
	LAN, SecondLAN                    *LAN
	Gateway, Control, Backend, Client *Host
	Nodes                             []*Node
	API                               *APIServer
	Controller                        *Role

	// Kube and Dynamic are the cluster administrator's clients.
	Kube    kubernetes.Interface
	Dynamic dynamic.Interface
	// Namespace is where Fairlead is installed.
	Namespace string
	// Build is what Install applies, and what a role or a command runs when it is next started.
	Build Build
	// Dir holds the lab's files, in memory.
	Dir string

	t        T
	options  options
	fabric   *Host // holds the bridges
	observer *Host
	lans     []*LAN
	hosts    []*Host
	roles    []*Role
	serial   int // makes the names of ports, files and nftables tables unique
}

// DefaultPool is a pool of both families on the LAN, with an advertisement that covers every pool.
const DefaultPool = `apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata:
  name: lan
spec:
  addresses: [10.77.0.200-10.77.0.250, fd77::200-fd77::250]
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata:
  name: lan
`

// New starts a lab: by default three nodes, with Fairlead installed and ready, and no pool. It ends with t.
func New(t T, opts ...Option) *Lab {
	t.Helper()
	l := &Lab{t: t, options: options{nodes: 3, namespace: "metallb-system", build: defaultBuild(t)}}
	for _, opt := range opts {
		opt(&l.options)
	}
	if os.Getpid() != 1 {
		t.Fatalf("lab.Isolate must be called before lab.New")
	}
	l.waitForSlot()
	dir, err := os.MkdirTemp(scratch, "lab")
	l.must(err)
	l.must(os.Chmod(dir, 0o755)) // routers read their configuration after they have dropped privileges
	l.Dir, l.Namespace, l.Build = dir, l.options.namespace, l.options.build
	t.Cleanup(l.close)

	l.buildLANs()
	if !l.options.noCluster {
		l.startCluster()
	}
	l.Controller = l.AddController("controller")
	for range l.options.nodes {
		l.AddNode()
	}
	if l.options.noInstall {
		return l
	}
	l.Install()
	if !l.options.noRoles {
		l.StartRoles()
	}
	return l
}

func (l *Lab) buildLANs() {
	l.fabric = l.AddHost("switch")
	l.Gateway, l.Control, l.Backend = l.AddHost("gateway"), l.AddHost("control"), l.AddHost("backend")
	l.observer, l.Client = l.AddHost("observer"), l.AddHost("client")
	l.LAN = l.AddLAN()
	l.LAN.Plug(l.Gateway, 1)
	l.LAN.Plug(l.Control, 2)
	l.LAN.Plug(l.Backend, 3)
	l.LAN.Plug(l.Client, 100)
	l.Gateway.Forward()
	l.Backend.RouteThrough(l.Gateway.NIC)
	l.Client.RouteThrough(l.Gateway.NIC)
	l.Backend.serve()
	if l.options.secondLAN {
		l.SecondLAN = l.AddLAN()
		l.SecondLAN.Plug(l.Gateway, 1)
		l.SecondLAN.Plug(l.Client, 100)
	}
}

// Use makes the lab report to t until t ends, for stories that run one after another as subtests. Connections, meters,
// captures and network faults begun meanwhile end with t; hosts, processes and API objects stay.
func (l *Lab) Use(t T) {
	outer := l.t
	l.t = t
	t.Cleanup(func() { l.t = outer })
}

// WriteFile writes a file into Dir and returns its path.
func (l *Lab) WriteFile(name, content string) string {
	l.t.Helper()
	path := filepath.Join(l.Dir, name)
	l.must(os.MkdirAll(filepath.Dir(path), 0o755))
	l.must(os.WriteFile(path, []byte(content), 0o644))
	return path
}

func (l *Lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("%v", err)
	}
}

func (l *Lab) nextSerial() int {
	l.serial++
	return l.serial
}

// untilStoryEnds returns a function that calls end once, and calls it when the current story ends.
func (l *Lab) untilStoryEnds(end func()) func() {
	once := sync.OnceFunc(end)
	l.t.Cleanup(once)
	return once
}

func (l *Lab) close() {
	for _, host := range slices.Backward(l.hosts) {
		host.killAll()
	}
	crash := l.firstCrash()
	if l.t.Failed() || crash != nil {
		for _, host := range l.hosts {
			for _, p := range host.processes {
				p.report()
			}
		}
	}
	for _, host := range l.hosts {
		host.close()
	}
	defer os.RemoveAll(l.Dir)
	if l.API != nil {
		l.API.closeAudit()
	}
	l.must(crash)
}
