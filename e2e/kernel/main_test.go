// These tests put a node on what only a full kernel has: VLANs, bonds, VRFs and IPVS. make test-kernel runs them.
package kernel_test

import (
	"flag"
	"os"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

var wrapper = flag.String("wrapper", "",
	"`program` that runs a command in a virtual machine, for a kernel that lacks what the tests need")

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == agentArgument {
		runAgent()
	}
	lab.Main(m, "ipset", "iptables", "ipvsadm", lab.RevisionTool(lab.LastRelease))
}
