package lab

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

// Node is a Kubernetes node.
type Node struct {
	*Host
	Speaker *Role

	number    byte
	kubeProxy *Process
	proxyMode string
	pod       *Host // made when first needed
}

// nodeNames are those of the first nodes.
var nodeNames = []string{"birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak"}

const (
	firstNodeNumber = 11
	// maxNodes keeps the nodes' numbers below the client's.
	maxNodes = 80
)

// AddNode joins the next node to the cluster, and starts its kube-proxy but not its speaker.
func (l *Lab) AddNode() *Node {
	l.t.Helper()
	name := fmt.Sprint("node", len(l.Nodes)+1)
	switch {
	case len(l.Nodes) < len(nodeNames):
		name = nodeNames[len(l.Nodes)]
	case len(l.Nodes) == maxNodes:
		l.t.Fatalf("a lab has at most %d nodes", maxNodes)
	}
	n := &Node{Host: l.AddHost(name), number: byte(firstNodeNumber + len(l.Nodes))}
	l.Nodes = append(l.Nodes, n)
	n.Forward()
	l.LAN.Plug(n.Host, n.number)
	if l.SecondLAN != nil {
		l.SecondLAN.Plug(n.Host, n.number)
	}
	n.AddRoutes()
	n.startStack()
	n.passTests()
	if l.options.noCluster {
		return n
	}
	n.Speaker = l.addSpeaker(n.Host)
	_, err := l.Kube.CoreV1().Nodes().Create(context.Background(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{corev1.LabelHostname: n.Name}},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: n.IPv4.String()},
				{Type: corev1.NodeInternalIP, Address: n.IPv6.String()},
			},
		},
	}, metav1.CreateOptions{})
	l.must(err)
	if !l.options.noKubeProxy {
		n.proxyMode = cmp.Or(l.options.stack.proxyMode, "nftables")
		n.kubeProxy = n.Process("kube-proxy", n.KubeProxyCommand(n.proxyMode)...)
		n.kubeProxy.reportedLines = 0
		n.kubeProxy.Start()
	}
	return n
}

// AddRoutes gives the node its routes, which it loses when an interface is recreated or enslaved: through the gateway
// on each LAN, and to the other nodes' pods.
func (n *Node) AddRoutes() {
	l := n.lab
	l.t.Helper()
	n.RouteThrough(l.Gateway.NIC)
	if l.SecondLAN != nil {
		router := l.Gateway.On(l.SecondLAN)
		n.IP("route replace default via %s metric 2000\nroute replace ::/0 via %s metric 2000",
			router.IPv4, router.IPv6)
	}
	if l.options.stack.overlay != nil {
		return
	}
	routes := ""
	for _, other := range n.peerNumbers() {
		routes += fmt.Sprintf("route replace 10.244.%[1]d.0/24 via 10.77.0.%[1]d\n"+
			"route replace fd44:%[1]d::/64 via fd77::%[1]d\n", other)
	}
	n.IP("%s", routes)
}

// PowerOff cuts the node's cables and then kills its processes and its pod, so that none can say goodbye.
func (n *Node) PowerOff() {
	n.lab.t.Helper()
	for _, nic := range n.NICs {
		nic.PullCable()
	}
	n.killAll()
	if n.pod != nil {
		n.pod.stopServing()
	}
}

// Boot brings a node back after PowerOff, with no memory of connections, neighbours or added addresses, and starts its
// pod and its kube-proxy.
func (n *Node) Boot() {
	n.lab.t.Helper()
	n.Nft("flush ruleset")
	n.Run("conntrack", "--flush")
	for _, nic := range n.NICs {
		n.IP("address flush dev %s scope global", nic.Interface)
		nic.addAddresses()
		nic.PlugCable()
	}
	n.AddRoutes()
	if n.pod != nil && n.pod.servers == nil {
		n.pod.serve()
	}
	n.startStack()
	n.passTests()
	if n.kubeProxy != nil {
		n.kubeProxy.Start()
	}
}

// PowerOn is Boot, followed by the speaker's start and the wait until it is ready.
func (n *Node) PowerOn() {
	n.lab.t.Helper()
	n.Boot()
	n.Speaker.Start()
	n.Speaker.WaitReady()
}

// SetCondition writes a condition of the Node, as a kubelet or the node controller would.
func (n *Node) SetCondition(condition corev1.NodeConditionType, status corev1.ConditionStatus) {
	n.lab.t.Helper()
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":%q}]}}`, condition, status)
	_, err := n.lab.Kube.CoreV1().Nodes().PatchStatus(context.Background(), n.Name, patch)
	n.lab.must(err)
}

// Label sets a label of the Node.
func (n *Node) Label(key, value string) {
	n.lab.t.Helper()
	n.patch(fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, key, value))
}

// Unlabel undoes Label.
func (n *Node) Unlabel(key string) {
	n.lab.t.Helper()
	n.patch(fmt.Sprintf(`{"metadata":{"labels":{%q:null}}}`, key))
}

func (n *Node) patch(patch string) {
	n.lab.t.Helper()
	_, err := n.lab.Kube.CoreV1().Nodes().Patch(context.Background(), n.Name, types.MergePatchType, []byte(patch),
		metav1.PatchOptions{})
	n.lab.must(err)
}

// WaitReport waits until the status of the node's Speaker object passes check, and returns it.
func (n *Node) WaitReport(what string, check func(v1alpha1.SpeakerStatus) bool) (status v1alpha1.SpeakerStatus) {
	n.lab.t.Helper()
	n.lab.Wait("Speaker "+n.Name+" to show "+what, func() error {
		speakers, err := List[v1alpha1.Speaker](n.lab, v1alpha1.GroupVersion.WithResource("speakers"), "")
		if err != nil {
			return err
		}
		i := slices.IndexFunc(speakers, func(s v1alpha1.Speaker) bool { return s.Name == n.Name })
		if i < 0 {
			return fmt.Errorf("there is no Speaker %s", n.Name)
		}
		if status = speakers[i].Status; !check(status) {
			return fmt.Errorf("it shows %+v", status)
		}
		return nil
	})
	return status
}

// Others returns the lab's other nodes.
func (n *Node) Others() []*Node {
	return slices.DeleteFunc(slices.Clone(n.lab.Nodes), func(other *Node) bool { return other == n })
}

// Hosts returns the nodes' hosts, for Partition and Ports.
func Hosts(nodes ...*Node) []*Host {
	hosts := make([]*Host, len(nodes))
	for i, node := range nodes {
		hosts[i] = node.Host
	}
	return hosts
}
