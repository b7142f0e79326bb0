package diagnose

import (
	"fmt"
	"testing"
	"time"
)

func TestControlPlaneIsShownAsItsLiveMembersSeeIt(t *testing.T) {
	seen := func(node, holder, birch, more string) string {
		return speaker(node, fmt.Sprintf(`controlPlanes: [{address: 10.0.0.40, holder: %q, %s members: [
  {name: birch, address: 10.0.0.98, %s}, {name: cedar, address: 10.0.0.99, running: true, server: Ready}]}]`,
			holder, more, birch))
	}
	const well, dead = "running: true, server: Ready", "running: false, server: Down"
	c := newCluster(t, node("birch", ""), node("cedar", ""), speakerLease("birch", time.Minute),
		speakerLease("cedar", time.Minute), seen("birch", "birch", well, ""), seen("cedar", "birch", well, ""))
	mustFind(t, c.read().controlPlaneFindings(), "")

	c.apply(seen("cedar", "cedar", dead, "problems: [{reason: TokenUnusable, message: no token}],"))
	status := c.read().Status("")
	if len(status.ControlPlanes) != 1 || status.ControlPlanes[0].Holder != "cedar" {
		t.Errorf("the status has %+v", status.ControlPlanes)
	}
	mustFind(t, status.Findings, `warning MemberAway ControlPlane/10.0.0.40: member "birch"`)
	mustFind(t, status.Findings, `warning APIServerFailed ControlPlane/10.0.0.40: .*"birch" is down`)
	mustFind(t, status.Findings, `warning TokenUnusable ControlPlane/10.0.0.40: on node "cedar", no token => read`)

	c.apply(seen("cedar", "", dead, ""))
	if status = c.read().Status(""); status.Healthy {
		t.Errorf("an address with no holder is healthy: %s", listed(status.Findings))
	}
}
