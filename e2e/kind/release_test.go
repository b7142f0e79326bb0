//go:build kind

package kind

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/fairlead-lb/fairlead/internal/version"
)

// startRegistry serves an empty registry that this machine and the nodes all know by the returned name on localhost.
func (c *cluster) startRegistry() string {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	local := httptest.NewServer(handler)
	c.Cleanup(local.Close)
	listener, err := net.Listen("tcp", net.JoinHostPort(c.host4.String(), "0"))
	c.must(err)
	forNodes := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	forNodes.Start()
	c.Cleanup(forNodes.Close)

	name := fmt.Sprint("localhost:", local.Listener.Addr().(*net.TCPAddr).Port)
	folder := "/etc/containerd/certs.d/" + name
	for _, node := range c.nodes {
		c.run("docker", "exec", node, "mkdir", "-p", folder)
		c.pipe(fmt.Sprintf("[host.%q]\n", forNodes.URL), "docker", "exec", "-i", node, "tee", folder+"/hosts.toml")
	}
	return name
}

// releaseInstalls publishes as the workflow does, and installs with nothing but what was published.
func releaseInstalls(c *cluster) {
	repository, dist := c.startRegistry()+"/owner/lb", c.TempDir()
	c.run("make", "-C", checkout, "release", "IMAGE="+repository, "URL=https://example.com/owner/lb",
		"PLATFORMS=linux/"+runtime.GOARCH, "DIST="+dist)
	mustRunPushedImage := func() {
		c.Helper()
		c.waitForRollout()
		images := c.fields("{.items[*].spec.containers[*].image}", inFairlead, "pods")
		if !slices.Equal(slices.Compact(images), []string{repository + ":" + version.Release}) {
			c.Fatalf("the pods run %v", images)
		}
	}

	c.createService("web")
	c.run("helm", "install", "fairlead", "oci://"+repository+"/charts/fairlead", "--plain-http",
		inFairlead, "--create-namespace", "--set", "pool="+c.range4(205))
	mustRunPushedImage()
	c.mustServe("web")
	c.apply(layer2Pool("own", c.range4(210)))
	c.run("helm", "uninstall", "fairlead", inFairlead)
	c.waitForNone(inFairlead, "pods")
	c.waitFor(readyCondition("web"), `"status":"Unknown"`)
	c.kubectl(inFairlead, "get", "ipaddresspool/own", "l2advertisement/own", "configmap/fairlead-config")

	c.kubectl("apply", "-f", filepath.Join(dist, "fairlead.yaml"))
	mustRunPushedImage()
	c.createService("second")
	c.mustServe("second")
}
