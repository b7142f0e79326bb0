package cli_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
	"github.com/fairlead-lb/fairlead/internal/cli/observe"
)

// oldSpeakers stand in for MetalLB's on the wire, for one IPv4 address.
type oldSpeakers struct {
	service *lab.Service
	address netip.Addr
	// owner is the node that answers, or nil.
	owner atomic.Pointer[lab.Node]
	send  map[*lab.Node]func([]byte) error
}

func startOldSpeakers(l *lab.Lab, service *lab.Service, owner *lab.Node) *oldSpeakers {
	s := &oldSpeakers{service: service, address: service.Ingress()[0], send: map[*lab.Node]func([]byte) error{}}
	for _, node := range l.Nodes {
		s.send[node] = node.Listen(func(f lab.Frame) {
			// A program does not hear what another on its own node sends.
			if s.owner.Load() == node && f.Kind == lab.Question && f.Address == s.address && f.From != node.MAC {
				s.reply(node, f.From, netip.IPv4Unspecified())
			}
		})
	}
	s.start(l, owner)
	return s
}

func (s *oldSpeakers) start(l *lab.Lab, owner *lab.Node) {
	s.owner.Store(owner)
	l.Apply(fmt.Sprintf(`{apiVersion: metallb.io/v1beta1, kind: ServiceL2Status, metadata: {name: l2-old},
  status: {node: %s, serviceNamespace: %s, serviceName: %s}}`, owner.Name, s.service.Namespace, s.service.Name))
}

func (s *oldSpeakers) reply(from *lab.Node, to lab.MAC, target netip.Addr) {
	header := []byte{0x08, 0x06, 0, 1, 0x08, 0x00, 6, 4, 0, 2}
	frame := slices.Concat(to[:], from.MAC[:], header, from.MAC[:], s.address.AsSlice(), to[:], target.AsSlice())
	_ = s.send[from](frame) // A frame that is lost shows as silence.
}

// stop has the owner's speaker stop first. Another then takes over, unless the Service's status has silenced them all.
func (s *oldSpeakers) stop(*lab.Node) {
	first := s.owner.Swap(nil)
	silenced := slices.ContainsFunc(s.service.Get().Status.LoadBalancer.Ingress,
		func(entry corev1.LoadBalancerIngress) bool { return entry.IP == "" })
	if first != nil && !silenced {
		s.reply(first.Others()[0], lab.MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, s.address)
	}
}

// besideLab is a cluster in which the stand-ins for MetalLB serve one Service.
type besideLab struct {
	*lab.Lab
	web   *lab.Service
	owner *lab.Node
	old   *oldSpeakers
}

func TestMigrationOnTheWire(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoInstall(), lab.ExpectDenials())
	l.Shell(fmt.Sprintf("kubectl create namespace metallb-system && kubectl apply -f %s && helm template %s "+
		"--set helm=false | kubectl apply -f - && kubectl wait --for=condition=Established crds --all",
		lab.Path("manifests/crds/metallb.io_servicel2statuses.yaml"), lab.Path("e2e/kind/testdata/metallb")))
	l.Apply(lab.DefaultPool)
	// The owner's pod is the last to start.
	b := besideLab{Lab: l, web: l.Service("web", lab.IPv4Only()), owner: l.Nodes[1]}
	l.OverwriteIngress(b.web, `[{"ip": "10.77.0.222"}]`)
	b.old = startOldSpeakers(l, b.web, b.owner)
	l.Story(t, "an address that is Ready and unanswered puts MetalLB back, which overlaps", b.rollsBack)
	l.Story(t, "no address moves", b.movesNoAddress)
	l.Story(t, "a node observes both families, and open sessions", b.observes)
	l.Story(t, "an undoing that leaves an address unanswered puts Fairlead back", b.returns)
	l.Story(t, "the guide's commands work as typed", b.followsGuide)
}

func (b besideLab) rollsBack(t *testing.T) {
	k := newKubelet(t, b.Lab)
	k.workUntil(func() bool { return strings.Count(b.Kubectl("get", "pods", "-A"), "Running") == 3 })
	connections := b.Client.Dial(b.web)
	var pass func()
	k.stopMetalLB = func(node *lab.Node) {
		if b.old.stop(node); pass == nil {
			pass = b.LAN.Drop("arp saddr ip 10.77.0.222")
		}
	}
	started := 0
	k.startMetalLB = func(node *lab.Node) {
		if started++; !node.Speaker.Running() {
			t.Errorf("Fairlead's speaker on %s has stopped before MetalLB's starts", node.Name)
		}
		pass()
		b.WaitOwner(b.web, b.owner)
		if ports := node.Run("ss", "-Htln", "sport = :7472 or sport = :17472"); ports != "" {
			t.Errorf("MetalLB's speaker on %s could not start, since these ports are taken:\n%s", node.Name, ports)
		}
	}
	// A client that asked again meanwhile would lose its connections.
	b.Client.IP("neighbour replace 10.77.0.222 lladdr %s dev eth0 nud permanent", b.owner.MAC)
	defer b.Client.IP("neighbour delete 10.77.0.222 dev eth0")

	printed := k.runToExit(1, "migrate", "--apply", "--backup", "unanswered")
	for _, want := range []string{"for 10.77.0.222 of Service default/web, on eth0 of node birch", "MetalLB is back"} {
		if !strings.Contains(printed, want) {
			t.Errorf("no %q in:\n%s", want, printed)
		}
	}
	connections.MustEcho()
	if started != len(b.Nodes) || b.owner.Speaker.Running() {
		t.Errorf("%d of MetalLB's speakers have started, and Fairlead's runs: %t", started, b.owner.Speaker.Running())
	}
}

func (b besideLab) movesNoAddress(t *testing.T) {
	b.old.start(b.Lab, b.owner)
	k := newKubelet(t, b.Lab)
	connections, capture, logged := b.Client.Dial(b.web), b.LAN.Capture(), len(b.owner.Speaker.Log())
	k.stopMetalLB = func(node *lab.Node) {
		if b.old.stop(node); !strings.Contains(b.owner.Speaker.Log()[logged:], "msg=answering") {
			t.Errorf("MetalLB's speaker on %s stops before Fairlead answers", node.Name)
		}
	}
	if printed := k.run("migrate", "--apply"); strings.Contains(printed, "Checked only") {
		t.Errorf("it has not checked the wire:\n%s", printed)
	}
	connections.MustEcho()
	b.WaitOwner(b.web, b.owner)
	if claimants := capture.Claimants(b.web.Ingress()[0]); !slices.Equal(claimants, []*lab.Node{b.owner}) {
		t.Errorf("the address was pointed at %v", claimants)
	}
	if entries := b.web.Get().Status.LoadBalancer.Ingress; len(entries) != 1 {
		t.Errorf("the status is left with %v", entries)
	}
	if past := b.Fairlead("history"); !strings.HasPrefix(past, "No move, outage or change") {
		t.Errorf("nothing moved or was dark, and the history is:\n%s", past)
	}
	b.WaitPrints("cat "+b.Dir+"/fairlead-backup-*/announcements.txt", 0, `10.77.0.222: layer 2 from cedar \(heard\)`)
}

func (b besideLab) observes(t *testing.T) {
	both := b.Service("both")
	owner := b.Owner(both)
	node := owner.Others()[0]
	// The API server stands in for a router, and nothing listens on the other port.
	args := []string{"observe", "--bgp-ports=6443,179", "10.77.0.249"}
	var want []observe.Answer
	for _, addr := range both.Addresses() {
		args = append(args, addr.String())
		want = append(want, observe.Answer{Address: addr, MAC: owner.MAC.String(), Link: "eth0", OnSubnet: true})
	}
	var report observe.Report
	if err := json.Unmarshal([]byte(node.Run(b.Build.Binary, args...)), &report); err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(report.Answers, func(a, b observe.Answer) int { return a.Address.Compare(b.Address) })
	if !slices.Equal(report.Answers, want) || len(report.Sessions) == 0 {
		t.Fatalf("the report is %+v", report)
	}
	for _, s := range report.Sessions {
		if s.Local.Addr() != node.IPv4 || s.Router != netip.AddrPortFrom(b.Control.IPv4, 6443) {
			t.Errorf("it lists the session %+v", s)
		}
	}
}

func (b besideLab) returns(t *testing.T) {
	k, before := newKubelet(t, b.Lab), inventoryOf(b.Lab)
	printed := k.runToExit(1, "migrate", "--undo", "--apply")
	for _, want := range []string{"MetalLB's is not, for 10.77.0.222 of Service default/web", "Fairlead is back"} {
		if !strings.Contains(printed, want) {
			t.Errorf("no %q in:\n%s", want, printed)
		}
	}
	b.web.WaitReady()
	b.Client.Dial(b.web).MustEcho()
	after := inventoryOf(b.Lab)
	for name := range strings.Lines(before) {
		if isReport := strings.Contains(name, "status"); !isReport && !strings.Contains(after, name) {
			t.Fatalf("%s has gone, and there are:\n%s", name, after)
		}
	}
}

// commandsIn returns the blocks of commands on a page of the guide, from one heading to another or to its end.
func commandsIn(t *testing.T, name, from, to string) (blocks []string) {
	t.Helper()
	page, err := os.ReadFile(lab.Path("docs/guide/" + name))
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(page)+"\n## End", "## "+from)
	text, _, _ = strings.Cut(text, "\n## "+to)
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no commands under %q", name, from)
	}
	return blocks
}

// followsGuide runs the commands that follow a migration, in the folder that has its backup.
func (b besideLab) followsGuide(t *testing.T) {
	b.Shell(fmt.Sprintf("cd %s && mkdir bin && ln -s %s bin/fairlead && ln -s %s manifests",
		b.Dir, b.Build.Binary, lab.Path("manifests")))
	b.Kubectl("-n", "default", "delete", "service/both", "--ignore-not-found")
	k := newKubelet(t, b.Lab)
	k.startMetalLB = func(*lab.Node) { b.old.owner.Store(b.owner) }
	afterwards := commandsIn(t, "migrate.md", "Afterwards", "The way back")
	upgrade := commandsIn(t, "operate.md", "Upgrade", "Uninstall")
	wayBack := commandsIn(t, "migrate.md", "The way back", "End")
	slices.Reverse(upgrade) // Helm's comes first, since Helm has the install by then.
	for _, block := range slices.Concat(afterwards, upgrade, wayBack) {
		shell := b.Control.Process("the guide", "bash", "-eo", "pipefail", "-c", block)
		shell.Env = []string{"KUBECONFIG=" + b.API.Kubeconfig, "KUBECACHEDIR=" + b.Dir + "/kubectl"}
		shell.Start()
		if k.workUntil(func() bool { return !shell.Running() }); shell.WaitExit() != 0 {
			t.Fatalf("%s gives:\n%s", block, shell.Log())
		}
	}
	b.WaitPrints("kubectl -n metallb-system get daemonsets -o wide", 0, "localhost/probe")
}
