// Command demo shows Fairlead at work on a private LAN: it installs it, fetches a page through a Service's addresses,
// powers off the node that answers for them and prints the outage, and moves them under open connections.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func main() {
	shell := flag.Bool("shell", false, "end in a shell on the client, with kubectl and fairlead")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	var tools []string
	if *shell {
		tools = []string{"curl"}
	}
	if os.Getpid() != 1 {
		step("Getting etcd and Kubernetes, and building Fairlead")
	}
	lab.Isolate(tools...)
	ok := lab.Run(os.Stdout, func(t lab.T) {
		l := install(t)
		web := serve(l)
		dead := failOver(l, web)
		move(l, web, dead)
		if *shell {
			step("Powering %s on again", dead)
			dead.PowerOn()
			say("%s keeps the addresses", l.Owner(web))
			openShell(t, l, web)
		}
		step("Cleaning up")
	})
	if !ok {
		os.Exit(1)
	}
}

func step(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }

func say(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		fmt.Println("    " + strings.TrimRight(line, "\n"))
	}
}

func install(t lab.T) *lab.Lab {
	step("Starting a private LAN: etcd, kube-apiserver, three nodes as k3s has them, a pod on each, and a client")
	l := lab.New(t, lab.K3s(), lab.NoInstall())
	for _, host := range append(lab.Hosts(l.Nodes...), l.Client) {
		say("%-7s %-12s %-10s %s", host, host.IPv4, host.IPv6, host.MAC)
	}

	step("Installing Fairlead with a pool, in one apply")
	args := []string{"manifests", "--pool", "10.77.0.240-250", "--pool", "fd77::240-fd77::250"}
	say("$ fairlead %s | kubectl apply -f -", strings.Join(args, " "))
	applied, err := l.TryKubectl(l.Fairlead(args...), "apply", "-f", "-")
	if err != nil {
		t.Fatalf("%v", err)
	}
	say("%d objects created", strings.Count(applied, " created\n"))

	step("Starting the controller and the speakers, as their ServiceAccounts (there is no kubelet here)")
	l.StartRoles()
	return l
}

func serve(l *lab.Lab) *lab.Service {
	step("Creating a dual-stack Service of type LoadBalancer")
	web := l.Service("web")
	web.WaitReady()
	say("$ kubectl get service web\n%s", l.Kubectl("get", "service", "web"))

	step("Fetching a page from the client")
	fetch(l, web)
	return web
}

func fetch(l *lab.Lab, web *lab.Service) {
	say("%s answers ARP and NDP", l.Owner(web))
	for _, page := range l.Client.Fetch(web) {
		say("through %-12s %s", page.Address, page.Text)
	}
}

func failOver(l *lab.Lab, web *lab.Service) *lab.Node {
	owner := l.Owner(web)
	l.WaitWatched(owner.NIC)
	l.WaitProxied(web)
	step("Powering off %s, while the client sends a UDP echo through each address every %v", owner, lab.EchoInterval)
	meter := l.Client.MeterOutage(web)
	owner.PowerOff()
	outages := meter.Lap()
	meter.Stop()
	fetch(l, web)
	say("Event: %s", web.WaitEvent("nodeAssigned", fmt.Sprintf("%q", l.Owner(web).Name)).Message)
	say("Outage: %v over IPv4, %v over IPv6", outages[0].Round(time.Millisecond), outages[1].Round(time.Millisecond))
	return owner
}

func move(l *lab.Lab, web *lab.Service, dead *lab.Node) {
	owner := l.Owner(web)
	target := slices.DeleteFunc(owner.Others(), func(n *lab.Node) bool { return n == dead })[0]
	connections := l.Client.Dial(web)
	step("Moving the addresses from %s to %s, under %d open TCP connections", owner, target, connections.Count())
	say("$ fairlead move web --to %s\n%s", target, l.Fairlead("move", "web", "--to", target.Name))
	fetch(l, web)
	connections.MustEcho()
	say("All %d connections are still open, and still echo", connections.Count())
}

func openShell(t lab.T, l *lab.Lab, web *lab.Service) {
	step("A shell on the client. Leaving it ends the demo. Try:")
	say("curl http://%s/\nkubectl describe service web\nkubectl get speakers,servicel2statuses -n %s",
		web.Addresses()[0], l.Namespace)
	// The user's start-up files may set a KUBECONFIG and a PATH of their own.
	cmd := l.Command("bash", "--norc")
	cmd.Env = append(cmd.Env, `PS1=client\$ `, "PATH="+lab.Path("bin/lab")+":"+os.Getenv("PATH"))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// A shell exits with the code of its last command, which is no failure of the demo.
	if err := l.Client.Do(cmd.Run); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("%v", err)
	}
}
