package health_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// detectionLimit leaves a second of the promised ten to report a fault and act on it.
const detectionLimit = 9 * time.Second

// eachCluster runs a story in clusters of some sizes, which it meets at different moments of their timers.
func eachCluster(t *testing.T, name string, sizes []int, story func(*cluster)) {
	for _, size := range sizes {
		t.Run(fmt.Sprintf("%s/%d nodes", name, size), func(t *testing.T) {
			for seed := range uint64(12) {
				story(newCluster(t, seed, size))
			}
		})
	}
}

func (c *cluster) settle() { c.run(10*time.Second + time.Duration(c.rng.IntN(240))*step) }

// blames returns whether a fault of a node covers a Service, and is told in these words.
func (c *cluster) blames(n *node, s *service, words string) func() bool {
	return func() bool {
		return slices.ContainsFunc(c.faults(), func(f view.Fault) bool {
			return f.Node == n.name && f.Covers(s.addr) && strings.Contains(f.Why.Message(), words)
		})
	}
}

func TestDarkNodeIsFoundAndCleared(t *testing.T) {
	stories := []struct {
		name, words string
		sizes       []int
		inflict     func(n *node, dark bool)
	}{
		{"its ruleset is flushed", "has no rule", []int{2, 3, 6}, func(n *node, dark bool) { n.noRules = dark }},
		{"it stops forwarding", "ip_forward", []int{1, 2, 3}, func(n *node, dark bool) { n.noForwarding = dark }},
		{"its overlay goes", "overlay", []int{2, 3, 6}, func(n *node, dark bool) { n.noOverlay = dark }},
		{"IPVS loses its rules", "refuses them itself", []int{2, 3}, func(n *node, dark bool) {
			n.ipvs, n.noRules = true, dark
		}},
		{"kube-proxy goes with its rules", "kube-proxy is down", []int{1, 2, 3}, func(n *node, dark bool) {
			n.noKubeProxy, n.noRules = dark, dark
		}},
	}
	for _, story := range stories {
		eachCluster(t, story.name, story.sizes, func(c *cluster) {
			victim := c.nodes[0]
			for range 5 {
				c.add(service{})
			}
			remote := c.add(service{pods: c.nodes[len(c.nodes)-1:]})
			c.settle()
			story.inflict(victim, true)
			c.within("the fault", c.blames(victim, remote, ""))
			c.within("its cause", c.blames(victim, remote, story.words))
			c.throughout(time.Minute, "only that fault", func() bool {
				return c.blames(victim, remote, "")() &&
					!slices.ContainsFunc(c.faults(), func(f view.Fault) bool { return f.Node != victim.name })
			})
			story.inflict(victim, false)
			c.within("its end", c.sound)
		})
	}
}

func TestKubeProxyThatStartsNowhereIsFoundEverywhere(t *testing.T) {
	eachCluster(t, "after a power cut", []int{2, 3, 6}, func(c *cluster) {
		var last *service
		for range 20 {
			last = c.add(service{})
		}
		for _, n := range c.nodes {
			n.noKubeProxy, n.noRules = true, true
		}
		c.within("a fault of every node", func() bool {
			return !slices.ContainsFunc(c.nodes, func(n *node) bool { return !c.blames(n, last, "kube-proxy")() })
		})
	})
}

func TestClientsPacketsShowLostRulesForUDP(t *testing.T) {
	eachCluster(t, "kube-proxy goes", []int{1, 3}, func(c *cluster) {
		victim, dns := c.nodes[0], c.add(service{udp: true})
		c.settle()
		victim.noKubeProxy, victim.noRules = true, true
		blamed := c.blames(victim, dns, "kube-proxy is down")
		c.within("the fault", func() bool {
			victim.enter(dns, false)
			return blamed()
		})
		// The clients have gone to another node.
		c.throughout(time.Minute, "the fault", blamed)
		victim.noKubeProxy, victim.noRules = false, false
		c.within("its end", c.sound)
	})
}

func TestOneServiceWithoutRulesIsTheOnlyOneBlamed(t *testing.T) {
	eachCluster(t, "among ten", []int{2, 3}, func(c *cluster) {
		victim, other := c.nodes[0], c.add(service{})
		for range 8 {
			c.add(service{})
		}
		dark := c.add(service{})
		c.settle()
		victim.lacks = []*service{dark}
		c.throughout(time.Minute, "no fault of another Service", func() bool { return !c.blames(victim, other, "")() })
		c.throughout(time.Minute, "the fault", c.blames(victim, dark, ""))
	})
}

func TestNoFalseFault(t *testing.T) {
	forAWhile := func(c *cluster, d time.Duration, flag *bool) {
		*flag = true
		c.throughout(d, "no fault", c.sound)
		*flag = false
	}
	stories := map[string]func(*cluster, *service){
		"a policy is added": func(_ *cluster, s *service) { s.admitsOnlyClients = true },
		"kube-proxy restarts under a policy": func(c *cluster, s *service) {
			s.admitsOnlyClients = true
			c.settle()
			forAWhile(c, 30*time.Second, &c.nodes[0].noKubeProxy)
		},
		"the application refuses":           func(_ *cluster, s *service) { s.refuses = true },
		"one on the host's network refuses": func(_ *cluster, s *service) { s.refuses, s.hostNetwork = true, true },
		"a fifth of all packets are lost":   func(c *cluster, _ *service) { c.loss = 0.2 },
		"a node pauses": func(c *cluster, _ *service) {
			forAWhile(c, 10*time.Second, &c.nodes[0].paused)
		},
		"a firewall reloads": func(c *cluster, _ *service) {
			forAWhile(c, 2*time.Second, &c.nodes[0].noRules)
		},
		"a firewall drops everything while it restarts": func(c *cluster, _ *service) {
			forAWhile(c, 1500*time.Millisecond, &c.nodes[0].dropsIP)
		},
		"kube-proxy is slow with a new Service": func(c *cluster, _ *service) {
			c.nodes[0].lacks = []*service{c.add(service{})}
			c.throughout(2*time.Second, "no fault", c.sound)
			c.nodes[0].lacks = nil
		},
	}
	for name, story := range stories {
		eachCluster(t, name, []int{1, 2, 3, 5}, func(c *cluster) {
			s := c.add(service{local: c.rng.IntN(3) == 0, pods: c.nodes[c.rng.IntN(len(c.nodes)):]})
			if c.rng.IntN(2) == 0 {
				c.add(service{})
			}
			c.settle()
			story(c, s)
			c.throughout(time.Minute, "no fault", c.sound)
		})
	}
}

func TestStates(t *testing.T) {
	stories := []struct {
		name    string
		service service
		prepare func(*node)
		want    health.State
	}{
		{"a plain Service", service{}, func(*node) {}, health.Proven},
		{"an application that refuses", service{refuses: true}, func(*node) {}, health.Proven},
		{"eBPF beside kube-proxy", service{}, func(n *node) { n.ebpf = true }, health.Proven},
		{"a policy", service{admitsOnlyClients: true}, func(*node) {}, health.Unproven},
		{"UDP alone", service{udp: true}, func(*node) {}, health.Unproven},
		{"no rules", service{}, func(n *node) { n.noRules = n == n.nodes[0] }, health.Failing},
	}
	for _, story := range stories {
		eachCluster(t, story.name, []int{3}, func(c *cluster) {
			for _, n := range c.nodes {
				story.prepare(n)
			}
			c.add(story.service)
			c.settle()
			c.throughout(30*time.Second, "a steady state", func() bool {
				return c.nodes[1].monitor.States()["node0"] == story.want && c.sound() == (story.want != health.Failing)
			})
		})
	}
}

func TestTestsAtRestDoNotGrowWithServices(t *testing.T) {
	for _, limits := range []struct {
		service service
		// perMinute is for each node: two addresses every 3 s, with 12 attempts each where none is answered.
		perMinute int
	}{{service{}, 45}, {service{admitsOnlyClients: true}, 520}} {
		for _, services := range []int{3, 3000} {
			c := newCluster(t, 1, 3)
			for range services {
				c.add(limits.service)
			}
			c.settle()
			c.attempts = 0
			if c.run(time.Minute); c.attempts > limits.perMinute*len(c.nodes) {
				t.Errorf("%d Services like %+v: %d attempts in a minute", services, limits.service, c.attempts)
			}
		}
	}
}

// The speaker opens a new port before kube-proxy has rules for it, each time that a Service joins the address.
func TestPacketsThatComeJustAfterEachChangeOfPortsAreNoFault(t *testing.T) {
	eachCluster(t, "sharers join", []int{1, 3}, func(c *cluster) {
		s, n := c.add(service{}), c.nodes[0]
		c.settle()
		for range 3 {
			n.monitor.PortsChanged(c.now, s.addr)
			n.untranslated[s.addr] = c.now
			c.throughout(5*time.Second, "no fault", c.sound)
		}
	})
}

func TestAStartingNodeAwaitsOnlyRulesThatAreMissing(t *testing.T) {
	eachCluster(t, "kube-proxy is behind", []int{1, 3}, func(c *cluster) {
		late := c.nodes[0]
		late.noRules = true
		c.add(service{})
		c.run(2 * time.Second)
		c.throughout(2*time.Second, "a wait", late.monitor.AwaitsRules)
		late.noRules = false
		c.within("the wait's end", func() bool { return !late.monitor.AwaitsRules() })
	})
	for name, s := range map[string]service{
		"all is well": {}, "a policy": {admitsOnlyClients: true}, "only UDP": {udp: true}, "a refusal": {refuses: true},
	} {
		eachCluster(t, name, []int{1, 3}, func(c *cluster) {
			n := c.nodes[0]
			s.pods = c.nodes[len(c.nodes)-1:]
			c.add(s)
			n.look()
			n.monitor.SetNodes(c.views())
			n.monitor.Tick(c.now)
			c.run(200 * time.Millisecond)
			c.throughout(5*time.Second, "no wait", func() bool { return !n.monitor.AwaitsRules() })
		})
	}
}

func TestANodeThatIsBlamedIsTheLastChoiceOfControl(t *testing.T) {
	eachCluster(t, "a firewall drops IP", []int{3}, func(c *cluster) {
		victim, sound, dark := c.nodes[0], c.nodes[1], c.nodes[2]
		web := c.add(service{pods: []*node{sound}})
		c.settle()
		dark.noRules = true
		c.within("the first fault", c.blames(dark, web, ""))
		victim.dropsIP = true
		c.within("the second", func() bool {
			return slices.ContainsFunc(sound.monitor.Faults(), func(f view.Fault) bool { return f.Node == victim.name })
		})
	})
}
