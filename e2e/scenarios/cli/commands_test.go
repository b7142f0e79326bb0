package cli_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
	"github.com/fairlead-lb/fairlead/internal/placement"
)

// commandLab is a healthy cluster, which each story but the last leaves healthy.
type commandLab struct {
	*lab.Lab
	web *lab.Service
}

func TestCommandsOnARunningCluster(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.NoKubeProxy(), lab.SpeakerFlags("--lease-duration=6s"))
	l.Apply(lab.DefaultPool + lab.AddressPool("spare", "addresses: [10.77.0.180-189], autoAssign: false"))
	l.Kubectl("create", "namespace", "shop")
	c := commandLab{l, l.Service("web")}
	l.Service("cart", lab.IPv4Only(), lab.InNamespace("shop"), lab.Pinned("10.77.0.185"),
		lab.Local(l.Nodes[0], l.Nodes[1]))

	l.Story(t, "a healthy cluster has no finding, and the commands change nothing", c.healthy)
	l.Story(t, "explain names the node that answers, and the one that takes over", c.explains)
	l.Story(t, "it is a kubectl plugin, with completion, and colour only on a terminal", c.fitsIn)
	l.Story(t, "a node that is not Ready is told of, though its speaker runs", c.notReadyNode)
	l.Story(t, "status waits and watches", c.follows)
	l.Story(t, "on a terminal it draws in place, and marks a change", c.drawsInPlace)
	l.Story(t, "status waits for a rollout, and for a speaker that has never started", c.waitsForPods)
	l.Story(t, "renumber moves a stranded Service, and refuses the rest", c.renumbers)
	l.Story(t, "doctor finds conflicts, proxy ARP and nodes that cannot hear each other", c.wireFindings)
	l.Story(t, "BGP and BFD sessions", c.sessions)
	l.Story(t, "an advertisement names a missing interface, then the wrong one, whose cable is then pulled",
		c.wrongInterface)
	l.Story(t, "a targetPort that no pod has, and source ranges", c.wrongPort)
	l.Story(t, "an admission policy refuses the controller's write", c.refusedWrite)
	l.Story(t, "a ConfigMap lacks its label", c.forgottenLabel)
	l.Story(t, "MetalLB's CRD is applied over ours", c.overwrittenCRD)
	l.Story(t, "a speaker serves another class", c.wrongClass)
}

func (c commandLab) healthy(t *testing.T) {
	owner := c.Owner(c.web).Name
	c.WaitPrints("fairlead status --wait", 0, `^lan 10.77.0.200-10.77.0.250 layer2 █░{9} 1 of 51$`,
		`^spare .* 1 of 10, on request only$`,
		`^default/web 10.77.0.200 lan layer2 `+owner+` eth0 Announced$`, `^ fd77::200 lan layer2 `+owner+` eth0$`,
		`^shop/cart 10.77.0.185 spare`, `^elm Running \S+ eth0`, `^Healthy\.$`)
	c.WaitNoFinding("")
	t.Log("\n" + c.WaitPrints("fairlead status && fairlead explain web && fairlead explain shop/cart && "+
		"fairlead doctor", 0, `^No findings\.$`))
	writers := c.Kubectl("get", "services,pods,configmaps", "-A", "--show-managed-fields", "-o", "jsonpath={..manager}")
	if slices.Contains(strings.Fields(writers), "fairlead") || !strings.Contains(writers, "fairlead-controller") {
		t.Errorf("the writers are %s", writers)
	}
	for namespace, want := range map[string]string{
		"shop":      "[{shop cart true}]",
		c.Namespace: "[{default web true} {shop cart true}]",
	} {
		var status struct {
			Healthy  bool
			Services []struct {
				Namespace, Name string
				Ready           bool
			}
		}
		err := json.Unmarshal([]byte(c.Fairlead("status", "--wait", "-n", namespace, "-o", "json")), &status)
		if err != nil || !status.Healthy || fmt.Sprint(status.Services) != want {
			t.Errorf("status -n %s gives %v and %v, want %s", namespace, status, err, want)
		}
	}
}

func (c commandLab) explains(*testing.T) {
	c.WaitPrints("fairlead explain -n shop cart", 0,
		`^ lan no the Service asks for 10.77.0.185, which is not this pool's`, `^ spare used`,
		`^ out elm externalTrafficPolicy is Local, and it has no ready endpoint`)
	c.WaitPrints("fairlead explain cart", 1, `no Service default/cart; did you mean shop/cart\?`)
	c.WaitPrints("fairlead explain 10.77.0.12", 1, `no Service has 10.77.0.12 .* an address of node "cedar"`)
	c.WaitPrints("fairlead explain svc/kubernetes", 1, `NotLoadBalancer`, `patch service kubernetes`)
	c.WaitPrints("fairlead explain fd77::200 -o json", 0, `"name": "web"`, `"protocol": "layer2"`, `"rank": 3`)

	first := c.Owner(c.web)
	c.WaitPrints("fairlead explain web", 0, `^ spare no pool "spare" has free addresses, but autoAssign is false`,
		`^10.77.0.200 on layer 2, under L2Advertisement lan`, `^ 1 `+first.Name+` eth0 `+first.MAC.String()+
			` answers now`, `^ 2 .* takes over if `+first.Name+` fails`)
	c.WaitWatched(first.NIC)
	first.PowerOff()
	second := c.WaitOwner(c.web, first.Others()...)
	c.WaitPrints("fairlead explain web", 0, `^ 1 `+second.Name+` .* answers now`,
		`^ out `+first.Name+` its speaker is not running`)
	c.WaitFindings(`warning SpeakerMissing Node/` + first.Name + `: .*the node is dead.* => check its power`)
	c.WaitPrints("fairlead status", 1, `^`+first.Name+` Down`, `1 speaker is not running`)
	moved := `default/web \S+ moved from ` + first.Name + ` to ` + second.Name + ` \w+\n .*10.77.0.200`
	c.WaitPrints("fairlead history web --since 1h", 0, moved, `^default/web [─█]*[●█]\S* \S+ [1-9]$`)
	c.WaitPrints("fairlead history -o json", 0, `"from": "`+first.Name+`"`, `"darkSeconds": [\d.]+`)
	c.WaitPrints("fairlead history cart", 1, `did you mean shop/cart`)
	c.WaitPrints("fairlead explain web", 0, moved)
	c.WaitPrints("fairlead status --watch --timeout 3s", 1, moved)
	first.PowerOn()
	c.WaitNoFinding("")
}

func (c commandLab) notReadyNode(*testing.T) {
	first := c.Owner(c.web)
	first.SetCondition(corev1.NodeReady, corev1.ConditionFalse)
	c.WaitOwner(c.web, first.Others()...)
	c.WaitPrints("fairlead status", 1, `1 node is not Ready`)
	c.WaitFindings(`warning NodeNotReady Node/` + first.Name)
	first.SetCondition(corev1.NodeReady, corev1.ConditionTrue)
	c.WaitNoFinding("")
}

func (c commandLab) fitsIn(t *testing.T) {
	c.WaitPrints("kubectl fairlead explain --help", 0, `^ kubectl fairlead explain \[NAMESPACE/\]SERVICE`,
		`^ kubectl fairlead explain web$`)
	c.WaitPrints(`K=$KUBECONFIG; KUBECONFIG=/none kubectl fairlead status --kubeconfig $K --context install `+
		`--request-timeout 1m`, 0, `default/web`)
	c.WaitPrints(`kubectl __complete fairlead explain "" 2>/dev/null`, 0, `\Ashop/cart\nweb\n:4$`)
	c.WaitPrints(`fairlead __complete renumber -n shop c 2>/dev/null`, 0, `\Acart\n:4$`)
	c.WaitPrints(`fairlead __complete move web --to c 2>/dev/null`, 0, `\Acedar\n:4$`)
	c.WaitPrints(`fairlead __complete status -n sh 2>/dev/null`, 0, `\Ashop\n:4$`)
	for line, coloured := range map[string]bool{
		`TERM=xterm NO_COLOR= script -qec "fairlead status --wait" /dev/null`:  true,
		`TERM=xterm NO_COLOR=1 script -qec "fairlead status --wait" /dev/null`: false,
		`TERM=xterm NO_COLOR= fairlead status --wait`:                          false,
	} {
		out := c.Shell(line)
		if strings.Contains(out, "\x1b[32mAnnounced\x1b[0m") != coloured || strings.Contains(out, "\x1b") != coloured {
			t.Errorf("%s prints %q", line, out)
		}
	}
}

func (c commandLab) follows(t *testing.T) {
	late := c.Service("late", lab.IPv4Only(), lab.Endpoints())
	late.WaitCondition("NoEndpoints")
	c.WaitFindings(`error NoEndpoints Service/default/late`)
	c.WaitPrints("fairlead status --wait --timeout 3s", 1, `^default/late: .* no ready endpoint`,
		`stopped waiting: 1 Service is not ready`)
	c.WaitPrints("fairlead status --wait -n shop", 0, `^Healthy`)

	watch, wait := c.StartFairlead("status", "--watch"), c.StartFairlead("status", "--wait")
	watch.WaitLog("default/late", "NoEndpoints")
	c.Holds(2*time.Second, "the wait to go on", func() error {
		if !wait.Running() {
			return fmt.Errorf("it has printed %s", wait.Log())
		}
		return nil
	})
	// Of all the lab's programs, only the command line lists Deployments.
	reads := func() string {
		return c.Shell(`kubectl get --raw /metrics | grep '^apiserver_request_total.*"deployments".*"LIST"'`)
	}
	changes := 0
	c.Wait("a change to be shown with no list of the cluster", func() error {
		before, name := reads(), fmt.Sprint("change", changes)
		changes++
		c.Apply(lab.AddressPool(name, "addresses: [10.77.0.140/32], autoAssign: false"))
		watch.WaitLog(name)
		c.Kubectl("-n", c.Namespace, "delete", "ipaddresspool", name)
		if reads() != before {
			return fmt.Errorf("the count has risen from %s", before)
		}
		return nil
	})
	late.SetEndpoints(lab.Ready(nil))
	watch.WaitLog("default/late", "Announced")
	if waited, watched := wait.WaitExit(), watch.Stop(); waited != 0 || watched != 0 {
		t.Errorf("the exit codes are %d and %d:\n%s\n%s", waited, watched, wait.Log(), watch.Log())
	}
	screens := regexp.MustCompile(`(?m)^--- .*\n`).Split(watch.Log(), -1)
	if len(slices.Compact(slices.Clone(screens))) != len(screens) {
		t.Errorf("it printed again though nothing had changed:\n%s", watch.Log())
	}
	late.Delete()
}

func (c commandLab) drawsInPlace(t *testing.T) {
	terminal := c.Control.Process("terminal", "script", "-qefc",
		"stty rows 40 cols 120; exec "+c.Build.Binary+" status --watch", "/dev/null")
	terminal.Env = []string{"KUBECONFIG=" + c.API.Kubeconfig, "TERM=xterm", "NO_COLOR=1"}
	terminal.Start()
	terminal.WaitLog("default/web", "Announced")
	node := c.Nodes[2]
	c.Kubectl("label", "node", node.Name, placement.ExcludeLabel+"=")
	terminal.WaitLog("*  "+node.Name, "Running, excluded")
	c.Kubectl("label", "node", node.Name, placement.ExcludeLabel+"-")
	if terminal.Stop(); strings.Contains(terminal.Log(), "\x1b[2J") || !strings.Contains(terminal.Log(), "\x1b[H") {
		t.Errorf("it does not draw over the last frame: %q", terminal.Log())
	}
}

// waitsForPods writes what the DaemonSet controller and a new kubelet would.
func (c commandLab) waitsForPods(t *testing.T) {
	rolled := func(updated int) {
		c.Kubectl("-n", c.Namespace, "patch", "daemonset/speaker", "--subresource=status", "--type=merge", "-p",
			fmt.Sprintf("status: {observedGeneration: 1, desiredNumberScheduled: 3, numberAvailable: 3, "+
				"updatedNumberScheduled: %d}", updated))
	}
	rolled(1)
	c.WaitPrints("fairlead status", 0, `^DaemonSet/speaker: it is being rolled out: 1 of 3 pods are up to date`)
	c.WaitPrints("fairlead status --wait --timeout 3s", 1, `stopped waiting: DaemonSet/speaker is being rolled out`)
	wait := c.StartFairlead("status", "--wait", "--watch")
	wait.WaitLog("1 of 3 pods")
	c.Apply(`{apiVersion: v1, kind: Node, metadata: {name: new, labels: {kubernetes.io/os: linux}},
  status: {conditions: [{type: Ready, status: "True"}]}}`)
	wait.WaitLog("1 speaker is not running")
	rolled(3)
	c.WaitPrints("fairlead status", 1, `^new Absent`, `^Node/new: no speaker is running on it: it has no pod`)
	if !wait.Running() {
		t.Errorf("the wait is over:\n%s", wait.Log())
	}
	c.Kubectl("delete", "node", "new")
	if wait.WaitExit() != 0 {
		t.Errorf("the wait has failed:\n%s", wait.Log())
	}
	c.Kubectl("-n", c.Namespace, "patch", "daemonset/speaker", "--subresource=status", "--type=merge", "-p",
		"status: {observedGeneration: 0}")
}

func (c commandLab) renumbers(t *testing.T) {
	old := c.Service("old", lab.IPv4Only(), lab.FromPool("spare"))
	old.WaitReady()
	c.WaitPrints("fairlead renumber old", 1, `default/old is not stranded`)

	c.ApplyPool("spare", `addresses: ["fd77::180/124"], autoAssign: false`)
	c.WaitPrints("fairlead renumber old", 1, `keeps 10.77.0.180, since no pool has another address for it`)
	// Even a request that skips the command's own check leaves the Service its address.
	c.Kubectl("annotate", "service", "old", "fairlead.io/renumber=10.77.0.180")
	c.WaitPrints("kubectl get service old -o jsonpath='{.status.loadBalancer.ingress[*].ip} "+
		"[{.metadata.annotations.fairlead\\.io/renumber}]'", 0, `^10.77.0.180 \[\]$`)

	c.ApplyPool("spare", "addresses: [10.77.0.170-179], autoAssign: false")
	c.WaitFindings(`warning Stranded Service/default/old: .* => .*fairlead renumber default/old`)
	c.WaitPrints("fairlead renumber shop/cart", 1, `shop/cart is pinned`)
	c.WaitPrints("fairlead renumber old --dry-run -o json", 0, `"dryRun": true`, `"from": "10.77.0.180"`,
		`"to": "10.77.0.170"`)
	c.Controller.Freeze()
	c.WaitPrints("fairlead renumber old --timeout 1s", 1, `the request was withdrawn`)
	c.Controller.Thaw()
	if request := old.Get().Annotations["fairlead.io/renumber"]; request != "" {
		t.Errorf("the request for %s still stands", request)
	}
	c.Controller.Stop()
	c.WaitPrints("fairlead renumber old", 1, `no controller is running`)
	c.WaitHolds(old, "10.77.0.180")
	c.Controller.Start()
	c.Controller.WaitReady()
	if out := c.Fairlead("renumber", "old"); out != "default/old moved from 10.77.0.180 to 10.77.0.170\n" {
		t.Errorf("it printed %q", out)
	}
	c.Owner(old)
	old.WaitEvent("ClearAssignment", "10.77.0.180", "renumbered")

	other := c.Service("other", lab.IPv4Only(), lab.FromPool("spare"))
	other.WaitReady()
	c.ApplyPool("spare", "addresses: [10.77.0.150-159], autoAssign: false")
	c.WaitFindings(`Stranded Service/default/other`)
	c.WaitPrints("fairlead renumber --all --dry-run", 1, `^default/old would move from 10.77.0.170 to 10.77.0.150$`,
		`^default/other would move from 10.77.0.171 to 10.77.0.151$`, `^shop/cart is pinned`)
	c.Fairlead("renumber", "--all", "-n", "default")
	c.WaitHolds(old, "10.77.0.150")
	c.WaitHolds(other, "10.77.0.151")
	c.WaitPrints("fairlead renumber --all -n default", 0, `^No Service is stranded`)
	other.Delete()
	old.Delete()
	c.ApplyPool("spare", "addresses: [10.77.0.180-189], autoAssign: false")
	c.WaitNoFinding("")
}

func (c commandLab) wireFindings(*testing.T) {
	printer := c.AddHost("printer")
	c.LAN.Plug(printer, 188)
	// With a local route Linux answers every question, as a router with proxy ARP does.
	c.Gateway.IP("route add local 10.78.0.0/24 dev lo")
	pools := lab.L2Pool("proxied", "10.78.0.10-10.78.0.50") + lab.L2Pool("tiny", "10.77.0.100/32")
	c.Apply(pools)
	services := []*lab.Service{
		c.Service("taken", lab.IPv4Only(), lab.Pinned("10.77.0.188")),
		c.Service("proxied", lab.IPv4Only(), lab.FromPool("proxied")),
		c.Service("crowded", lab.IPv4Only(), lab.FromPool("tiny")),
	}
	c.WaitFindings(`error AddressConflict Service/default/taken: .*`+printer.MAC.String(),
		`error ProxyARPSuspected Service/default/proxied: .*`+c.Gateway.MAC.String()+`.*conflict-check`,
		`error PoolExhausted Service/default/crowded: .*`+c.Client.MAC.String(),
		`warning OffSubnet IPAddressPool/proxied: .*10.78.0.10-10.78.0.50 is on no node's subnet \(10.77.0.0/24`)
	for _, s := range services {
		s.Delete()
	}
	c.Delete(pools)

	nodes := c.LAN.Ports(lab.Hosts(c.Nodes...)...)
	undo := c.LAN.Drop("iifname " + nodes + " oifname " + nodes)
	c.WaitFindings(`warning PeersUnheard Node/\w+: eth0 cannot hear node`)
	undo()
	c.WaitNoFinding("")
}

func (c commandLab) sessions(t *testing.T) {
	pair := "nodeSelectors: [" + lab.OnlyNode(c.Nodes[0]) + ", " + lab.OnlyNode(c.Nodes[1]) + "]"
	routed := lab.AddressPool("routed", "addresses: [10.77.8.1-9], autoAssign: false") +
		lab.BGPObject("BFDProfile", "quick", lab.PatientBFD) +
		lab.BGPObject("BGPAdvertisement", "routed", "ipAddressPools: [routed]") +
		lab.BGPObject("BGPPeer", "router",
			"myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, connectTime: 1s, bfdProfile: quick, "+pair)
	c.Apply(routed + lab.L2Advertisement("lan", "ipAddressPools: [lan, spare]"))
	api := c.Service("api", lab.IPv4Only(), lab.FromPool("routed"))
	c.WaitFindings(`error SessionDown Node/birch: .*"router".*refused the connection => check that BGP runs there`,
		`error NoBGPSession Service/default/api`)
	c.WaitPrints("fairlead explain api", 1, `NoBGPSession`, `^ 1 cedar sends no route yet`, `^ out elm no BGPPeer`,
		`Node/birch: .* refused the connection`)

	router := c.Gateway.AddRouter(lab.BIRD)
	config := router.Documented("two nodes")
	router.Start(strings.Replace(config, "  bfd;\n", "", 1))
	c.WaitFindings(`warning BFDDown Node/cedar`)
	router.Change(config)
	t.Log("\n" + c.WaitPrints("fairlead status", 0, `^default/api 10.77.8.1 routed bgp birch, cedar - Announced`,
		`^cedar router 10.77.0.1 Established \S+ \S+ 1 Up$`,
		`^birch router .* Up$`))
	t.Log("\n" +
		c.WaitPrints("fairlead explain api", 0, `by BGP, under BGPAdvertisement routed`, `^ 1 birch sends the route`))
	c.WaitNoFinding("")
	api.Delete()
	c.Delete(routed)
	c.Apply(lab.L2Advertisement("lan", ""))
}
