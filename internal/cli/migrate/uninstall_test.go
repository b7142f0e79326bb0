package migrate

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestUninstallLeavesMetalLBAlone(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		if p, err := PlanUninstall(t.Context(), c, "metallb-system", time.Minute); err != nil || len(p.Steps) > 0 {
			t.Errorf("got %+v, %v", p, err)
		}
	})
}

func TestUninstallRefusesAnUnfinishedMigration(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		c.add("{apiVersion: v1, kind: ConfigMap, metadata: {name: " + recordName + ", namespace: metallb-system}}")
		_, err := PlanUninstall(t.Context(), c, "metallb-system", time.Minute)
		wantAll(t, fmt.Sprint(err), "migrate --undo")
	})
}

func TestUninstallLeavesAnotherInstallWhole(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		must(t, c.migrate())
		c.add(`apiVersion: apps/v1
kind: Deployment
metadata: {name: controller, namespace: dmz, labels: {app.kubernetes.io/name: fairlead, component: controller}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "dmz:controller", labels: {app.kubernetes.io/name: fairlead}}
---
apiVersion: v1
kind: Service
metadata: {name: mail, namespace: shop, managedFields: [{manager: fairlead-controller.dmz}]}
status: {conditions: [{type: fairlead.io/Ready, message: of dmz}]}
---
apiVersion: v1
kind: Service
metadata: {name: news, namespace: shop, managedFields: [{manager: fairlead-controller}]}
status: {conditions: [{type: fairlead.io/Ready, message: of the one that goes}, {type: example.com/Other}]}`)
		p, err := PlanUninstall(t.Context(), c, "metallb-system", time.Minute)
		must(t, err)
		must(t, p.Run(t.Context(), quietly))
		left := c.contents()
		wantAll(t, left, "dmz:controller", "of dmz", "example.com/Other", "speakers.fairlead.io", "router-password")
		for _, gone := range []string{"metallb-system:", "the one that goes", "kind: Lease", "kind: DaemonSet"} {
			if strings.Contains(left, gone) {
				t.Errorf("%q is left in:\n%s", gone, left)
			}
		}
	})
}
