package controlplane_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// cluster is a plane with real API servers on one etcd, and a speaker beside each member.
type cluster struct {
	*plane
	servers map[*lab.Node]*lab.Process
	// The client's watch counts how often it has been opened, and holds the name of the last ConfigMap that it saw.
	opened atomic.Int64
	seen   atomic.Pointer[string]
	writes int
}

func TestRealAPIServers(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.NoKubeProxy(), lab.LongLeases(), lab.NoRoles())
	c := &cluster{
		plane: newPlane(l, netip.AddrPortFrom(ipv4, serverPort), l.Nodes), servers: map[*lab.Node]*lab.Process{},
	}
	l.Kubectl("create", "serviceaccount", "nobody")
	token := "--token-file=" + l.WriteFile("token", l.Kubectl("create", "token", "nobody", "--duration=2h"))
	for i, node := range l.Nodes {
		// The first is as kubeadm's, and the others as k3s's.
		c.servers[node] = node.AddAPIServer(fmt.Sprint("--anonymous-auth=", i == 0))
		c.members[node] = node.AddMember(ipv4, token)
		c.members[node].Start()
	}
	c.waitHolder(l.Nodes...)
	for _, node := range l.Nodes {
		c.servers[node].Start()
		c.waitScrape(node, "its server ready", func(s lab.Scrape) bool { return sum(s, node.Name, `"Ready"`) == 1 })
	}
	c.waitAtRest()
	c.startWatch(t)

	l.Story(t, "a pool never gives the address out", c.withhold)
	l.Story(t, "status and doctor show the members", c.show)
	l.Story(t, "the members are upgraded in turn, killed and frozen", c.undisturbed(func(holder *lab.Node) {
		for _, node := range c.nodes {
			c.members[node].Stop()
			c.start()
		}
		c.members[holder].Kill()
		c.keeps(lab.Settling, holder)
		c.start()
		c.members[holder].Freeze()
		c.keeps(lab.Settling, holder)
		c.members[holder].Thaw()
	}))
	l.Story(t, "etcd is frozen", c.undisturbed(func(holder *lab.Node) {
		l.API.Etcd().Freeze()
		c.waitScrape(holder, "no server ready", func(s lab.Scrape) bool { return sum(s, `"Unready"`) == len(c.nodes) })
		c.keeps(demotion, holder)
		l.API.Etcd().Thaw()
	}))
	l.Story(t, "a partition heals", func(t *testing.T) { c.partition(); c.watchGoesOn(t) })
	l.Story(t, "the holder's server is frozen", func(t *testing.T) {
		holder := c.waitAtRest()
		c.leave(t, holder, c.servers[holder].Freeze)
		c.servers[holder].Thaw()
	})
	l.Story(t, "the holder's server is killed", func(t *testing.T) {
		holder := c.waitAtRest()
		c.leave(t, holder, c.servers[holder].Kill)
		l.WaitFindings(`APIServerFailed ControlPlane/10.77.0.40: .*"` + holder.Name + `" is down`)
		c.servers[holder].Start()
	})
	l.Story(t, "the holder's server is stopped, and the next holder is powered off", func(t *testing.T) {
		holder := c.waitAtRest()
		c.leave(t, holder, func() { c.servers[holder].Signal(syscall.SIGTERM) })
		next := c.waitHolder(c.others(holder)...)
		c.keeps(time.Second, next)
		c.leave(t, next, next.PowerOff)
		l.WaitFindings(`MemberAway ControlPlane/10.77.0.40: member "` + next.Name)
	})
}

// startWatch has the LAN's client watch ConfigMaps through the address, until the test ends.
func (c *cluster) startWatch(t *testing.T) {
	configMaps := c.Client.KubeThrough(c.api).CoreV1().ConfigMaps(metav1.NamespaceDefault)
	watcher, err := watchtools.NewRetryWatcherWithContext(t.Context(), strconv.Itoa(c.API.Revision()), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			c.opened.Add(1)
			return configMaps.Watch(ctx, options)
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		for event := range watcher.ResultChan() {
			if configMap, ok := event.Object.(*corev1.ConfigMap); ok && strings.HasPrefix(configMap.Name, "news") {
				c.seen.Store(&configMap.Name)
			}
		}
	}()
	c.watchGoesOn(t)
}

// watchGoesOn writes a ConfigMap through the lab's own server, and waits until the watch has seen it.
func (c *cluster) watchGoesOn(t *testing.T) {
	t.Helper()
	c.writes++
	news := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("news", c.writes)}}
	_, err := c.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(t.Context(), news, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	c.Wait("the watch to see "+news.Name, func() error {
		if last := c.seen.Load(); last == nil || *last != news.Name {
			return errors.New("it has not")
		}
		return nil
	})
}

// undisturbed makes a story through which the address stays, and the watch keeps its connection.
func (c *cluster) undisturbed(events func(holder *lab.Node)) func(*testing.T) {
	return func(t *testing.T) {
		holder := c.waitAtRest()
		c.watchGoesOn(t)
		before := c.opened.Load()
		events(holder)
		c.waitAtRest()
		c.watchGoesOn(t)
		if c.waitHolder(holder); c.opened.Load() != before {
			t.Errorf("the watch was opened %d more times", c.opened.Load()-before)
		}
	}
}

// leave has a fault drive the address off its holder, and the watch go on elsewhere.
func (c *cluster) leave(t *testing.T, holder *lab.Node, fault func()) {
	t.Helper()
	fault()
	c.waitHolder(c.others(holder)...)
	c.watchGoesOn(t)
}

func (c *cluster) withhold(t *testing.T) {
	// The Services are there first, and the controller has given out the address before any speaker has reported.
	c.Apply(lab.L2Pool("lan", "10.77.0.40-10.77.0.41"))
	c.Apply(lab.L2Advertisement("lan", ""))
	web := c.Service("web", lab.IPv4Only(), lab.FromPool("lan"))
	c.Controller.Start()
	c.WaitHolds(web, "10.77.0.40")
	for _, node := range c.nodes {
		node.Speaker.Start()
	}
	c.WaitHolds(web, "10.77.0.41")
	web.WaitReady()
	pinned := c.Service("pinned", lab.IPv4Only(), lab.Pinned(ipv4.String()))
	pinned.WaitCondition("ReservedAddress", "the API server's address")
	pinned.Delete()
	web.Delete()
	c.Delete(lab.L2Pool("lan", "10.77.0.40-10.77.0.41"))
	c.watchGoesOn(t)
}

func (c *cluster) show(*testing.T) {
	holder := c.waitAtRest()
	c.WaitPrints("fairlead status", 0, `^CONTROL-PLANE MEMBER ADDRESS STATE API-SERVER`,
		`^10.77.0.40 birch 10.77.0.11 `,
		holder.Name+" "+holder.IPv4.String()+" Running, holder Ready", ` elm 10.77.0.13 Running.* Ready`)
	c.WaitNoFinding("ControlPlane")
}
