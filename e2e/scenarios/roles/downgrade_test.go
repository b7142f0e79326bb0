package roles_test

import (
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestTheFirstReleaseRefusesOnlyAPoolWithASubnetEntry(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy(), lab.ExpectDenials())
	node := l.Nodes[0]
	l.Apply(lab.L2Pool("auto", "auto") + lab.L2Pool("numbers", "subnet+100-109, subnet6+f0-ff") +
		lab.L2Pool("plain", "10.77.0.200-209") + lab.L2Advertisement("all", ""))
	held := l.Service("held", lab.FromPool("auto"), lab.IPv4Only())
	held.WaitReady()

	l.Build.Binary = lab.Revision(t, lab.FirstRelease).Binary
	l.Controller.Restart()
	node.Speaker.Restart()

	l.WaitVerdict(lab.Pools, l.Namespace, "auto", "False InvalidAddress", `"auto"`)
	l.WaitVerdict(lab.Pools, l.Namespace, "numbers", "False InvalidAddress", `"subnet+100-109"`)
	l.WaitVerdict(lab.Pools, l.Namespace, "plain", "True")
	l.WaitOwner(l.Service("fresh", lab.FromPool("plain"), lab.IPv4Only()), node)
	held.WaitCondition("10.77.0.239 is stranded")
	l.WaitOwner(held, node)
}
