//go:build kind

package kind

import "fmt"

func drainBreaksNoConnection(c *cluster) {
	drained := c.owner("web")
	c.keepTalking("web", func() {
		c.kubectl("drain", drained, "--ignore-daemonsets", "--delete-emptydir-data")
		c.wait("the addresses to leave "+drained, func() error {
			if c.owner("web") == drained {
				return fmt.Errorf("%s has them", drained)
			}
			return nil
		})
		c.mustServe("web")
	})
	c.kubectl("uncordon", drained)
}

// rolledDeployment is one pod on a node, behind a Local Service. It goes on serving while it terminates.
const rolledDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: rolled}
spec:
  selector: {matchLabels: {app: rolled}}
  template:
    metadata: {labels: {app: rolled}}
    spec:
      nodeName: %s
      terminationGracePeriodSeconds: 600
      containers:
        - name: web
          image: localhost/probe:test
          env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          lifecycle: {preStop: {sleep: {seconds: 600}}}
---
apiVersion: v1
kind: Service
metadata: {name: rolled}
spec:
  type: LoadBalancer
  selector: {app: rolled}
  ports: [{port: 80, targetPort: 8080}]
  externalTrafficPolicy: Local
  ipFamilyPolicy: RequireDualStack
`

func rollingALocalDeploymentBreaksNoConnection(c *cluster) {
	from, to := c.nodes[1], c.nodes[2]
	c.apply(fmt.Sprintf(rolledDeployment, from))
	c.mustServe("rolled")
	c.keepTalking("rolled", func() {
		c.apply(fmt.Sprintf(rolledDeployment, to))
		c.wait("new connections to reach the new pod", func() error {
			for _, page := range c.mustServe("rolled") {
				if page.node != to {
					return fmt.Errorf("one reached %s", page.node)
				}
			}
			return nil
		})
	})
	c.kubectl("delete", "service/rolled", "deployment/rolled", "--wait=false")
}
