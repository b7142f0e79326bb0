package lab

import (
	"fmt"
	"slices"
	"strings"
)

// WaitTested waits until a pod has answered the tests that the node's watchers send through it. Tests that came before
// kube-proxy's rules leave it Unproven until the next round, and its addresses would then go with its speaker.
func (l *Lab) WaitTested(node *Node) {
	l.t.Helper()
	wanted := min(2, len(l.Nodes)-1)
	l.Wait(fmt.Sprintf("%d nodes to have tested %s", wanted, node), func() error {
		// A test that was answered ends with a reset.
		entries := node.Run("conntrack", "--dump", "--proto=tcp", "--state=CLOSE", "--dst-nat")
		var testers []*Node
		for _, m := range conntrackEntry.FindAllStringSubmatch(entries, -1) {
			for _, other := range node.Others() {
				sent := func(nic *NIC) bool { return m[1] == nic.IPv4.String() || m[1] == nic.IPv6.String() }
				if slices.ContainsFunc(other.NICs, sent) && !strings.Contains(m[0], "UNREPLIED") &&
					!slices.Contains(testers, other) {
					testers = append(testers, other)
				}
			}
		}
		if len(testers) < wanted {
			return fmt.Errorf("only %v have", testers)
		}
		return nil
	})
}
