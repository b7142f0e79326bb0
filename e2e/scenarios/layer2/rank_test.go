package layer2_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func preferring(node *lab.Node) string {
	return "preferredNodeSelectors: [{weight: 50, preference: " + lab.OnlyNode(node) + "}]"
}

func TestEveryL2AdvertisementField(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.SecondLAN(), lab.NoKubeProxy())
	l.Apply(lab.L2Pool("red", "10.77.0.200/32, fd77::200/128") + lab.L2Pool("blue", "10.77.0.201/32, fd77::201/128"))
	red := l.Service("red", lab.FromPool("red"), lab.Labelled("tier", "front"))
	blue := l.Service("blue", lab.FromPool("blue"))
	advertise := func(spec string) { l.Apply(lab.L2Advertisement("only", spec)) }
	announces := func(yes, no *lab.Service) {
		l.Owner(yes)
		no.WaitCondition("NoAdvertisement")
		l.WaitSilence(no.Addresses()...)
	}

	l.Story(t, "ipAddressPools", func(*testing.T) {
		advertise("ipAddressPools: [red]")
		announces(red, blue)
	})

	l.Story(t, "ipAddressPoolSelectors", func(*testing.T) {
		advertise("ipAddressPoolSelectors: [{matchLabels: {pool: blue}}]")
		announces(blue, red)
	})

	l.Story(t, "serviceSelectors", func(*testing.T) {
		advertise("serviceSelectors: [{matchLabels: {tier: front}}]")
		announces(red, blue)
	})

	l.Story(t, "nodeSelectors", func(*testing.T) {
		for _, node := range l.Owner(red).Others() {
			advertise("nodeSelectors: [" + lab.OnlyNode(node) + "]")
			l.WaitOwner(red, node)
		}
		advertise("nodeSelectors: [{matchLabels: {rack: none}}]")
		red.WaitCondition("NoEligibleNode")
		l.WaitSilence(red.Addresses()...)
		l.Nodes[1].Label("rack", "none")
		l.WaitOwner(red, l.Nodes[1])
	})

	l.Story(t, "preferredNodeSelectors", func(*testing.T) {
		for _, node := range l.Owner(red).Others() {
			advertise(preferring(node))
			l.WaitOwner(red, node)
		}
	})

	l.Story(t, "interfaces", func(t *testing.T) {
		owner := l.Owner(red)
		for _, addr := range red.Addresses() {
			if answers := l.SecondLAN.Ask(addr); len(answers) > 0 {
				t.Errorf("the LAN that is not on the address's subnet heard %v", answers)
			}
		}
		advertise("interfaces: [eth1], " + preferring(owner))
		waitOnlyAnswerFrom(l, l.SecondLAN, red, owner.On(l.SecondLAN))
		l.WaitSilence(red.Addresses()...)
		waitRecordedOwner(l, red, owner, "eth1")

		advertise("interfaces: [eth9]")
		red.WaitCondition("NoUsableLink", `"eth9"`)
	})

	l.Story(t, "a node that has the listed interface beats one that has not", func(*testing.T) {
		node := firstByHash(l.Nodes, red.Addresses()[0]).Others()[0]
		third := l.AddLAN()
		nic := third.Plug(node.Host, 11)
		advertise("interfaces: [eth2]")
		waitOnlyAnswerFrom(l, third, red, nic)
	})
}

func TestRankOfNodes(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.NoKubeProxy())
	l.Apply(lab.DefaultPool)
	web := l.Service("web")

	for _, c := range []struct {
		name          string
		inflict, undo func(*lab.Node)
	}{
		{
			"is not Ready",
			func(n *lab.Node) { n.SetCondition(corev1.NodeReady, corev1.ConditionFalse) },
			func(n *lab.Node) { n.SetCondition(corev1.NodeReady, corev1.ConditionTrue) },
		},
		{
			"has no network",
			func(n *lab.Node) { n.SetCondition(corev1.NodeNetworkUnavailable, corev1.ConditionTrue) },
			func(n *lab.Node) { n.SetCondition(corev1.NodeNetworkUnavailable, corev1.ConditionFalse) },
		},
		{
			"is excluded",
			func(n *lab.Node) { n.Label(excludeLabel, "") },
			func(n *lab.Node) { n.Unlabel(excludeLabel) },
		},
	} {
		l.Story(t, "a node that "+c.name+" hands over, and takes nothing back", func(*testing.T) {
			first := l.Owner(web)
			c.inflict(first)
			second := l.WaitOwner(web, first.Others()...)
			waitRecordedOwner(l, web, second, "eth0")
			c.undo(first)
			l.Keeps(lab.Settling, web, second)
		})
	}

	l.Story(t, "when no node is Ready, the owner still serves", func(*testing.T) {
		owner := l.Owner(web)
		for _, node := range append(owner.Others(), owner) {
			node.SetCondition(corev1.NodeReady, corev1.ConditionUnknown)
		}
		l.Keeps(lab.Settling, web, owner)
		for _, node := range l.Nodes {
			node.SetCondition(corev1.NodeReady, corev1.ConditionTrue)
		}
	})

	l.Story(t, "a node on the address's subnet beats a preferred one off it", func(*testing.T) {
		preferred := l.Nodes[0]
		l.Apply(lab.L2Pool("dmz", "10.77.1.200/32, fd77:1::200/128") +
			lab.L2Advertisement("lan", preferring(preferred)))
		dmz := l.Service("dmz", lab.FromPool("dmz"))
		l.WaitOwner(dmz, preferred)
		lan := l.AddLAN()
		waitOnlyAnswerFrom(l, lan, dmz, lan.Plug(l.Nodes[2].Host, 13))
	})
}
