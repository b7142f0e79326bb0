package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func rivalScenarios(s settings) []scenario {
	var all []scenario
	if s.metalLB != "" {
		all = metalLBScenarios()
	}
	return append(all,
		scenario{name: "keepalived/default", run: func(b *bench) {
			c := keepalived(b, time.Second, "")
			b.times("Outage: owner powered off, 3 nodes, keepalived at its defaults", "",
				c.outages(powerOff, false, b.runs))
		}},
		scenario{name: "keepalived/tuned", run: func(b *bench) {
			c := keepalived(b, 60*time.Millisecond, "version 3\nadvert_int 0.06")
			b.times("Outage: owner powered off, 3 nodes, keepalived at 60 ms", "", c.outages(powerOff, false, b.runs))
		}},
	)
}

// Like Fairlead, it keeps both addresses on one node and gives nothing back to a node that returns.
const (
	keepalivedGroup    = "vrrp_sync_group web {\ngroup {\nweb0\nweb1\n}\n}\n"
	keepalivedInstance = `vrrp_instance web%d {
state BACKUP
nopreempt
interface eth0
virtual_router_id 77
priority %d
%s
virtual_ipaddress {
%s
}
}
`
)

// keepalived holds a Service's addresses by VRRP, and kube-proxy carries the traffic as it does for the others.
func keepalived(b *bench, interval time.Duration, tuning string) *contender {
	l := lab.New(b, lab.K3s(), lab.NoInstall())
	c := &contender{Lab: l, name: "keepalived", web: l.Service("web"), lan: l.LAN, cycle: time.Second,
		daemons: map[*lab.Node]*lab.Process{}}
	addresses := []string{"10.77.0.200", "fd77::200"}
	service := c.web.Get()
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: addresses[0]}, {IP: addresses[1]}}
	_, err := l.Kube.CoreV1().Services(service.Namespace).UpdateStatus(context.Background(), service,
		metav1.UpdateOptions{})
	if err != nil {
		b.Fatalf("%v", err)
	}
	for i, node := range l.Nodes {
		config := keepalivedGroup
		for family, addr := range addresses {
			config += fmt.Sprintf(keepalivedInstance, family, 150-50*i, tuning, addr)
		}
		path := l.WriteFile(node.Name+"/keepalived.conf", config)
		c.daemons[node] = node.Process("keepalived", "keepalived", "--dont-fork", "--log-console",
			"--no-syslog", "--vrrp",
			"--use-file="+path, "--pid="+filepath.Dir(path)+"/main.pid", "--vrrp_pid="+filepath.Dir(path)+"/vrrp.pid")
		c.daemons[node].Start()
	}
	c.start = func(node *lab.Node) {
		// A reboot would have taken these, and with them there keepalived believes that it still runs.
		node.Run("rm", "-f", filepath.Join(l.Dir, node.Name, "main.pid"), filepath.Join(l.Dir, node.Name, "vrrp.pid"))
		c.daemons[node].Start()
	}
	// A node that has just started needs to hear the master before its timer means anything.
	c.ready = func(*lab.Node) { time.Sleep(time.Second + interval) }
	return c
}
