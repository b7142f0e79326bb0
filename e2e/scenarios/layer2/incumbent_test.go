package layer2_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// waitPathsProven waits until every node has proven hand-over with every other.
func waitPathsProven(l *lab.Lab) {
	for _, node := range l.Nodes {
		node.WaitReport("hand-over", func(s v1alpha1.SpeakerStatus) bool {
			return s.HandOver != nil && s.HandOver.Enabled && len(s.HandOver.Unreached) == 0
		})
	}
}

// awayFromItsHash makes a Service, and moves it to a node that the hash would not choose.
func awayFromItsHash(l *lab.Lab, name string, options ...lab.ServiceOption) (*lab.Service, *lab.Node) {
	s := l.Service(name, options...)
	owner := firstByHash(l.Nodes, s.Addresses()[0]).Others()[0]
	l.WaitProxied(s)
	waitPathsProven(l)
	l.WaitPrints(fmt.Sprint("fairlead move ", name, " --to ", owner), 0)
	return s, l.WaitOwner(s, owner)
}

// testWithdrawalsMoveNothing needs DefaultPool, and leaves it.
func testWithdrawalsMoveNothing(t *testing.T, l *lab.Lab) {
	pinned := lab.Pinned("10.77.0.249", "fd77::249")
	shop, owner := awayFromItsHash(l, "shop", pinned, lab.Endpoints(lab.Ready(l.Nodes[0])))
	addresses, ready := shop.Addresses(), lab.Ready(l.Nodes[0])

	for _, c := range []struct {
		name              string
		withdraw, restore func()
	}{
		{
			"its pods are unready",
			func() { shop.SetEndpoints(lab.NotReady(l.Nodes[0])) },
			func() { shop.SetEndpoints(ready) },
		},
		{
			"it is deleted and made again",
			func() { shop.Delete() },
			func() { shop = l.Service("shop", pinned, lab.Endpoints(ready)) },
		},
		{
			"its advertisement is deleted and made again",
			func() { l.Delete(lab.L2Advertisement("lan", "")) },
			func() { l.Apply(lab.DefaultPool) },
		},
	} {
		l.Story(t, "a Service away from its hash's node stays there when "+c.name, func(*testing.T) {
			traffic, wire := l.Client.OpenTraffic(shop), l.LAN.Capture()
			c.withdraw()
			l.WaitSilence(addresses...)
			waitNoL2Status(l, shop)
			c.restore()
			shop.WaitReady()
			wire.MustNotHaveMoved(shop, l.WaitOwner(shop, owner))
			traffic.Wake().MustEcho()
		})
	}
	shop.Delete()

	l.Story(t, "a second family goes to the node that has the first", func(*testing.T) {
		mail, owner := awayFromItsHash(l, "mail", lab.IPv4Only())
		wire := l.LAN.Capture()
		mail.Edit(func(s *corev1.Service) { s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack) })
		mail.SetEndpoints(ready)
		wire.MustNotHaveMoved(mail, l.WaitOwner(mail, owner))
		mail.Delete()
	})
}

// staysWhileUnheard keeps a Service's owner and another node from hearing each other for a while.
func staysWhileUnheard(l *lab.Lab, s *lab.Service, owner, other *lab.Node) {
	traffic := l.Client.OpenTraffic(s)
	undo := l.LAN.Partition(lab.Hosts(owner), lab.Hosts(other))
	waitWarning(l, "PeersUnheard", other)
	l.Keeps(lab.Settling, s, l.WaitOwner(s, owner))
	traffic.Wake().MustEcho()
	undo()
}

// testDeletedNodeKeepsItsConnections ends with one node fewer in the cluster.
func testDeletedNodeKeepsItsConnections(t *testing.T, l *lab.Lab, s *lab.Service) {
	l.Story(t, "the owner's Node is deleted, and the machine lives", func(*testing.T) {
		waitPathsProven(l)
		first := l.Owner(s)
		traffic := l.Client.OpenTraffic(s)
		l.Kubectl("delete", "node", first.Name)
		second := l.WaitOwner(s, first.Others()...)
		waitCached(l, l.Client, s, second)
		traffic.Wake().MustEcho()

		// The lab has no garbage collector to do this.
		first.Speaker.Stop()
		l.Kubectl("-n", l.Namespace, "delete", "speaker", first.Name, "--ignore-not-found")
		l.Keeps(lab.Settling, s, second)
		traffic.MustEcho()
	})
}

// The other tests have these stories with kube-proxy in nftables mode.
func TestSlowIncumbentUnderK3s(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.K3s(), lab.LongLeases())
	l.Apply(lab.DefaultPool)
	testWithdrawalsMoveNothing(t, l)

	web, owner := awayFromItsHash(l, "web")
	// Pods that the owner could not reach would be lost whatever became of the address.
	web.SetEndpoints(lab.Ready(owner))
	for _, other := range owner.Others() {
		l.Story(t, "the owner and "+other.Name+" cannot hear each other", func(*testing.T) {
			waitNoWarning(l)
			l.WaitWatched(owner.NIC)
			staysWhileUnheard(l, web, owner, other)
		})
		l.Story(t, "nor is the third node's speaker there to tell "+other.Name, func(*testing.T) {
			third := slices.DeleteFunc(owner.Others(), func(n *lab.Node) bool { return n == other })[0]
			waitNoWarning(l)
			l.WaitWatched(owner.NIC)
			third.Speaker.Stop()
			staysWhileUnheard(l, web, owner, other)
			third.Speaker.Start()
			third.Speaker.WaitReady()
		})
	}
	testDeletedNodeKeepsItsConnections(t, l, web)
}
