//go:build kind

package kind

import (
	"testing"
	"time"
)

func TestSlowOnKind(t *testing.T) {
	c := newCluster(t)
	c.tell(t, story{"the playbook loads the image and installs", playbookInstalls})
	c.loadImage()
	c.tell(t, story{"a release installs from a registry by Helm and by its manifest", releaseInstalls})
	c.tell(t, story{"replace-metallb.yaml applies server-side too", replacementAppliesServerSide})
	c.tell(t, story{"migrate replaces a manifest install", migrateReplacesManifest})
	c.tell(t, story{"migrate replaces a Helm install, in two goes", migrateReplacesHelm})
}

func TestOnKind(t *testing.T) {
	c := newCluster(t)
	c.loadImage()
	c.tell(t, story{"--pool auto serves with no address chosen", autoPoolServes})
	c.tell(t,
		story{"both roles ride out bad tokens and API errors", rolesRideOutErrors},
		story{"a Service says that there is no pool", serviceSaysNoPool},
		story{"an old ConfigMap is reported and converted", oldConfigMapIsConverted})
	c.tell(t,
		story{"replace-metallb.yaml applies over MetalLB", replacementAppliesOverMetalLB},
		story{"other installers' waits pass after an upgrade", waitsPassAfterUpgrade})
	c.tell(t,
		story{"a pool is accepted at once, with no pod in reach", poolIsAcceptedAtOnce},
		story{"the Local policy keeps the client's address", localPolicyKeepsClient},
		story{"a BGP peer learns a route that works", peerLearnsRoute},
		story{"a drain breaks no connection", drainBreaksNoConnection},
		story{"rolling a Local Deployment breaks no connection", rollingALocalDeploymentBreaksNoConnection},
		story{"an upgrade breaks no connection", upgradeBreaksNoConnection},
		story{"a stopped node's addresses move", stoppedNodeFailsOver})
}

// BenchmarkApplyToFirstRequest times an install on an empty cluster that has the image, until a waiting Service has
// served its first page.
func BenchmarkApplyToFirstRequest(b *testing.B) {
	c := newCluster(b)
	c.loadImage()
	var worst time.Duration
	for run := byte(0); b.Loop(); run++ {
		b.StopTimer()
		c.empty()
		c.kubectl("delete", "namespace", "metallb-system", "--ignore-not-found")
		c.createService("web")
		// A new address each time, so that the client cannot know its MAC already.
		address := c.address4(100 + run)
		b.StartTimer()
		start := time.Now()
		c.apply(c.run("fairlead", "manifests", "--pool", address))
		for _, err := fetch(address, 50*time.Millisecond); err != nil; _, err = fetch(address, 50*time.Millisecond) {
			if time.Since(start) > waitLimit {
				b.Fatal(err)
			}
			time.Sleep(10 * time.Millisecond)
		}
		worst = max(worst, time.Since(start))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "mean-s")
	b.ReportMetric(worst.Seconds(), "worst-s")
}
