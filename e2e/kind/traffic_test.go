//go:build kind

package kind

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

func localPolicyKeepsClient(c *cluster) {
	c.createService("local", dualStack, "externalTrafficPolicy: Local")
	pages := c.mustServe("local")
	owner := c.owner("local")
	if want := []page{{owner, c.host4.String()}, {owner, c.host6.String()}}; !slices.Equal(pages, want) {
		c.Fatalf("the backends said %v, want %v", pages, want)
	}
}

func peerLearnsRoute(c *cluster) {
	// The port needs no privilege, and BIRD is given no way to change this machine's routes.
	const port, address = 11179, "198.18.0.7"
	config, socket := filepath.Join(c.dir, "bird.conf"), filepath.Join(c.dir, "bird.ctl")
	node := c.nodeAddress(c.nodes[1])
	c.must(os.WriteFile(config, fmt.Appendf(nil, `router id %[1]s;
protocol device {}
protocol bgp { local %[1]s port %[2]d as 64500; neighbor %[3]s as 64501;
  strict bind; passive; ipv4 { import all; export none; }; }
`, c.host4, port, node), 0o600))
	bird := c.command("bird", "-f", "-c", config, "-s", socket)
	c.must(bird.Start())
	defer func() { _, _ = bird.Process.Kill(), bird.Wait() }()

	configuration := fmt.Sprintf(`
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: routed}
spec: {addresses: [%s/32], autoAssign: false}
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata: {name: routed}
spec: {ipAddressPools: [routed]}
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata: {name: bird}
spec: {myASN: 64501, peerASN: 64500, peerAddress: %s, peerPort: %d,
  nodeSelectors: [{matchLabels: {kubernetes.io/hostname: %s}}]}
`, address, c.host4, port, c.nodes[1])
	c.apply(configuration, inFairlead)
	c.createService("routed", "loadBalancerIP: "+address)
	c.wait("BIRD to learn the route", func() error {
		routes, _ := c.try("", "birdc", "-s", socket, "show", "route")
		return hasAll(routes, address+"/32", "via "+node)
	})
	c.waitFor(readyCondition("routed"), `"status":"True"`)
	c.wait("a page by that route", func() error {
		_, err := c.try("", "docker", "run", "--rm", "--network=kind", "--cap-add=NET_ADMIN", "localhost/probe:test",
			"get", node, address)
		return err
	})
	c.pipe(configuration, "kubectl", inFairlead, "delete", "-f", "-")
}

func (c *cluster) nodeAddress(node string) string {
	return strings.TrimSpace(c.run("docker", "inspect", node, "--format={{.NetworkSettings.Networks.kind.IPAddress}}"))
}

func upgradeBreaksNoConnection(c *cluster) {
	owner := c.owner("web")
	var marks strings.Builder
	watch := c.command("kubectl", inFairlead, "get", "leases", "--watch",
		`--output=jsonpath={.metadata.annotations.fairlead\.io/stopping}`)
	watch.Stdout = &marks
	c.must(watch.Start())
	stopWatching := sync.OnceFunc(func() { _, _ = watch.Process.Kill(), watch.Wait() })
	defer stopWatching()
	c.keepTalking("web", func() {
		c.apply(c.run("fairlead", "manifests", "--image", nextImage), "--server-side")
		c.waitForRollout()
	})
	if stopWatching(); !strings.Contains(marks.String(), "upgrade") {
		c.Errorf("no speaker knew that it stopped for an upgrade: their Leases were marked %q", marks.String())
	}
	images := c.fields("{.items[*].spec.containers[*].image}", inFairlead, "pods", "--selector=component=speaker")
	if !slices.Equal(images, []string{nextImage, nextImage, nextImage}) {
		c.Errorf("the speakers run %v", images)
	}
	if now := c.owner("web"); now != owner {
		c.Errorf("the addresses moved from %s to %s", owner, now)
	}
	c.mustNotHaveRestarted()
}

func stoppedNodeFailsOver(c *cluster) {
	// Under the Local policy the owner is a worker, and its successor has a backend of its own.
	addresses, owner := c.addresses("local"), c.owner("local")
	c.run("docker", "kill", owner)
	for _, address := range addresses {
		c.wait("a page from "+address, func() error {
			page, err := fetch(address, time.Second)
			if page.node == owner {
				c.Fatalf("the stopped node %s still serves", owner)
			}
			return err
		})
	}
}
