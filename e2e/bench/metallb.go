package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func metalLBScenarios() []scenario {
	return []scenario{
		{name: "metallb/power-off", run: func(b *bench) {
			b.times("Outage: owner powered off, 3 nodes, MetalLB", "",
				metalLBWith(b, lab.K3s()).outages(powerOff, false, b.runs))
		}},
		{name: "metallb/restart", run: func(b *bench) {
			c := metalLB(b)
			unanswered, harm := c.absent(sigterm, b.fewer(4))
			b.times("Unanswered: "+sigterm.name+", MetalLB", "", unanswered)
			harm.report(b, "Harm: "+sigterm.name+", MetalLB", "")
			c.returns(b.fewer(4)).report(b, "Harm: the old owner returns after a failover, MetalLB", "")
		}},
	}
}

// checkMetalLB makes the folder's path absolute, since a lab's programs run elsewhere.
func checkMetalLB(s *settings) (err error) {
	if s.metalLB == "" {
		return nil
	}
	for _, name := range []string{"controller", "speaker", "crds"} {
		if _, err := os.Stat(filepath.Join(s.metalLB, name)); err != nil {
			return fmt.Errorf("%w; the folder needs MetalLB's controller and speaker binaries, and its CRDs in crds/",
				err)
		}
	}
	s.metalLB, err = filepath.Abs(s.metalLB)
	return err
}

// MetalLB's speakers find each other through their Pods, which here are only objects.
const metalLBPod = `apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {component: %[2]s}}
spec: {nodeName: %[1]s, containers: [{name: metallb, image: none}]}
`

// metalLB starts MetalLB, and gives it one Service.
func metalLB(b *bench) *contender { return metalLBWith(b) }

func metalLBWith(b *bench, opts ...lab.Option) *contender {
	c := installMetalLB(b, lab.New(b, append(opts, lab.NoInstall())...))
	c.Apply(lab.DefaultPool)
	c.startAll()
	c.web = c.Service("web")
	return c
}

// installMetalLB prepares MetalLB in its native mode, with default settings and no webhook.
func installMetalLB(b *bench, l *lab.Lab) *contender {
	c := &contender{Lab: l, name: "MetalLB", lan: l.LAN, cycle: time.Second, daemons: map[*lab.Node]*lab.Process{}}
	l.Kubectl("create", "namespace", l.Namespace)
	l.Kubectl("create", "serviceaccount", "default", "-n", l.Namespace)
	l.Kubectl("apply", "-f", filepath.Join(b.metalLB, "crds"))
	l.Kubectl("wait", "--for=condition=Established", "--all", "customresourcedefinitions")
	process := func(host *lab.Host, component string, flags ...string) *lab.Process {
		l.Apply(fmt.Sprintf(metalLBPod, host.Name, component))
		l.Kubectl("patch", "pod", host.Name, "-n", l.Namespace, "--subresource=status",
			fmt.Sprintf(`--patch={"status":{"podIP":"%s"}}`, host.IPv4))
		return host.Process(component, append([]string{
			filepath.Join(b.metalLB, component), "--kubeconfig=" + l.API.Kubeconfig, "--namespace=" + l.Namespace,
			"--pod-name=" + host.Name,
		}, flags...)...)
	}
	c.controller = process(l.Control, "controller", "--webhook-mode=disabled", "--disable-cert-rotation")
	secret := filepath.Dir(l.WriteFile("memberlist/secretkey", "sixteen-byte-key"))
	for _, node := range l.Nodes {
		c.daemons[node] = process(node.Host, "speaker", "--node-name="+node.Name,
			"--ml-bindaddr="+node.IPv4.String(), "--ml-labels=component=speaker", "--ml-secret-key-path="+secret)
	}
	c.startAll = func() {
		c.controller.Start()
		for _, node := range l.Nodes {
			c.daemons[node].Start()
		}
	}
	c.start = func(node *lab.Node) { c.daemons[node].Start() }
	// It has no probe that shows a speaker to have joined, which takes a second or two.
	c.ready = func(*lab.Node) { time.Sleep(5 * time.Second) }
	return c
}
