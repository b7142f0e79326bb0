package controlplane_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// newRealLab has three members with real API servers on one etcd, and the outsider.
func newRealLab(t *testing.T, api netip.AddrPort) *plane {
	l := lab.New(t, lab.Nodes(4), lab.NoKubeProxy(), lab.LongLeases(), lab.NoRoles())
	nodes, servers := l.Nodes[:3], map[*lab.Node]server{}
	for _, node := range nodes {
		servers[node] = node.AddAPIServer()
	}
	p := newPlane(l, api, nodes, servers)
	l.Kubectl("create", "serviceaccount", "nobody")
	p.tokenFile = l.WriteFile("token", l.Kubectl("create", "token", "nobody", "--duration=2h"))
	return p
}

func (p *plane) isReal() bool { return p.API != nil }

// reflector is client-go's, as every informer has one. It keeps a copy of the ConfigMaps through the address.
type reflector struct {
	store cache.Store
	// opened counts its watches.
	opened atomic.Int64
	stop   context.CancelFunc
}

// reflect starts a reflector on each host, if the servers are real.
func (p *plane) reflect(t *testing.T, hosts ...*lab.Host) {
	if !p.isReal() {
		return
	}
	for _, host := range hosts {
		ctx, stop := context.WithCancel(p.ctx)
		r := &reflector{store: cache.NewStore(cache.MetaNamespaceKeyFunc), stop: stop}
		configMaps := host.KubeThrough(p.api).CoreV1().ConfigMaps(metav1.NamespaceDefault)
		go cache.NewReflector(&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return configMaps.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				// Only a fault is to end a watch, and nothing but news is to come on it.
				options.TimeoutSeconds, options.AllowWatchBookmarks = nil, options.SendInitialEvents != nil
				r.opened.Add(1)
				return configMaps.Watch(ctx, options)
			},
		}, &corev1.ConfigMap{}, r.store, 0).RunWithContext(ctx)
		p.reflectors[host] = r
	}
	p.watchesGoOn(t)
}

// stopReflecting is for hosts that lose their power.
func (p *plane) stopReflecting(hosts ...*lab.Host) {
	for _, host := range hosts {
		if r := p.reflectors[host]; r != nil {
			r.stop()
			delete(p.reflectors, host)
		}
	}
}

// watchesGoOn writes ConfigMaps through the lab's own server, and waits until every reflector has them. The first may
// come with a list; the second shows that a watch is open.
func (p *plane) watchesGoOn(t *testing.T) {
	t.Helper()
	for i := 0; i < 2 && len(p.reflectors) > 0; i++ {
		news, err := p.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(t.Context(),
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "news"}}, metav1.CreateOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for host, r := range p.reflectors {
			// client-go waits up to a minute before it tries again.
			p.WaitUpTo(2*lab.Patience, "client-go on "+host.Name+" to see "+news.Name, func() error {
				if _, seen, _ := r.store.Get(news); !seen {
					return errors.New("it has not")
				}
				return nil
			})
		}
	}
}

func (p *plane) watchesOpened() (count int64) {
	for _, r := range p.reflectors {
		count += r.opened.Load()
	}
	return count
}

// waitFinding waits, if there is a cluster, until doctor has a finding. The pattern takes the address and the node.
func (p *plane) waitFinding(pattern string, node *lab.Node) {
	if p.isReal() {
		p.WaitFindings(fmt.Sprintf(pattern, regexp.QuoteMeta(p.api.Addr().String()), node.Name))
	}
}

func (p *plane) withhold(*testing.T) {
	addr, oneFamily := p.api.Addr(), lab.IPv6Only()
	if addr.Is4() {
		oneFamily = lab.IPv4Only()
	}
	// The Services are there first, and the controller has given out the address before any speaker has reported.
	pool := lab.L2Pool("lan", fmt.Sprint(addr, "-", addr.Next()))
	p.Apply(pool)
	p.Apply(lab.L2Advertisement("lan", ""))
	web := p.Service("web", oneFamily, lab.FromPool("lan"))
	p.Controller.Start()
	p.WaitHolds(web, addr.String())
	for _, node := range p.Nodes {
		node.Speaker.Start()
	}
	p.WaitHolds(web, addr.Next().String())
	web.WaitReady()
	pinned := p.Service("pinned", oneFamily, lab.Pinned(addr.String()))
	pinned.WaitCondition("ReservedAddress", "the API server's address")
	pinned.Delete()
	web.Delete()
	p.Delete(pool)
}

func (p *plane) show(*testing.T) {
	holder, first, last := p.waitAtRest(), p.nodes[0], p.nodes[len(p.nodes)-1]
	p.WaitPrints("fairlead status", 0, `^CONTROL-PLANE MEMBER ADDRESS STATE API-SERVER`,
		fmt.Sprintf("^%s %s %s ", p.api.Addr(), first, p.own(first.Host)),
		fmt.Sprintf("%s %s Running, holder Ready", holder, p.own(holder.Host)),
		fmt.Sprintf(" %s %s Running.* Ready", last, p.own(last.Host)))
	p.WaitNoFinding("ControlPlane")
}

func (p *plane) stopServer(t *testing.T) {
	former, _ := p.leave(t, func(holder *lab.Node) { p.servers[holder].(lab.NodeAPIServer).Signal(syscall.SIGTERM) })
	// It would wait a minute for the watches whose clients have gone.
	p.servers[former].Kill()
	p.start()
}
