//go:build kind

// Package kind tests installing, upgrading and replacing on real kubelets. It needs kind, docker, kubectl, helm,
// ansible-playbook and bird on PATH, and a Linux host, which is the client on the nodes' network.
package kind

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fairlead-lb/fairlead/internal/version"
)

const (
	checkout  = "../.."
	image     = "localhost/fairlead:" + version.Release
	nextImage = "localhost/fairlead:next"
	// waitLimit is far more than any wait needs, for the sake of a loaded machine.
	waitLimit = 2 * time.Minute
)

// cluster is a kind cluster with backend pods, no cluster DNS, and neither Fairlead nor its image.
type cluster struct {
	testing.TB
	name string
	// dir holds the kubeconfig, the command line and the image.
	dir string
	// nodes has the control plane first.
	nodes []string
	// host4 and host6 are this machine's addresses on the nodes' network.
	host4, host6 netip.Addr
	subnet6      netip.Prefix
}

func newCluster(tb testing.TB) *cluster {
	c := &cluster{TB: tb, name: fmt.Sprint("fairlead-e2e-", os.Getpid()), dir: tb.TempDir()}
	c.nodes = []string{c.name + "-control-plane", c.name + "-worker", c.name + "-worker2"}
	for _, tool := range []string{"kind", "docker", "kubectl", "helm"} {
		_, err := exec.LookPath(tool)
		c.must(err)
	}
	tb.Cleanup(func() { c.run("kind", "delete", "cluster", "--name", c.name) })
	var group errgroup.Group
	group.Go(c.build)
	group.Go(func() error {
		_, err := c.try("", "kind", "create", "cluster", "--name", c.name, "--config", "cluster.yaml")
		return err
	})
	c.must(group.Wait())
	c.readNetwork()
	c.run("kind", "load", "docker-image", "--name", c.name, "localhost/probe:test")
	c.kubectl("--namespace=kube-system", "scale", "deployment/coredns", "--replicas=0")
	c.kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout="+waitLimit.String())
	c.kubectl("apply", "-f", "testdata/backends.yaml")
	c.kubectl("rollout", "status", "daemonset/web", "--timeout="+waitLimit.String())
	return c
}

func (c *cluster) build() error {
	for _, command := range [][]string{
		{"go", "run", "-C", checkout, "./hack/release", "-out", c.dir, "-platforms=linux/" + runtime.GOARCH, "image"},
		{"go", "build", "-C", checkout, "-o", c.dir, "./cmd/fairlead"},
		{"go", "build", "-tags=kind", "-o", c.dir + "/probe/", "./probe"},
		{"docker", "build", "--tag=localhost/probe:test", "--file=probe/Dockerfile", c.dir + "/probe"},
	} {
		if _, err := c.try("", command[0], command[1:]...); err != nil {
			return err
		}
	}
	return nil
}

// loadImage gives the nodes the image, unless the playbook has, and a second tag for it to upgrade to.
func (c *cluster) loadImage() {
	present := c.run("docker", "exec", c.nodes[0], "ctr", "--namespace=k8s.io", "images", "list", "--quiet")
	if !strings.Contains(present, image) {
		c.run("kind", "load", "image-archive", "--name", c.name,
			filepath.Join(c.dir, "fairlead-image-linux-"+runtime.GOARCH+".tar"))
	}
	for _, node := range c.nodes {
		c.run("docker", "exec", node, "ctr", "--namespace=k8s.io", "images", "tag", image, nextImage)
	}
}

func (c *cluster) readNetwork() {
	var networks []struct{ Subnet netip.Prefix }
	described := c.run("docker", "network", "inspect", "kind", "--format={{json .IPAM.Config}}")
	c.must(json.Unmarshal([]byte(described), &networks))
	for _, network := range networks {
		if host := network.Subnet.Addr().Next(); host.Is4() {
			c.host4 = host
		} else {
			c.host6, c.subnet6 = host, network.Subnet
		}
	}
}

// address4 and address6 return addresses of the nodes' network. Docker hands out its own from the bottom.
func (c *cluster) address4(last byte) string {
	address := c.host4.As4()
	address[3] = last
	return netip.AddrFrom4(address).String()
}

func (c *cluster) address6(last byte) string {
	address := c.subnet6.Addr().As16()
	address[14], address[15] = 0xf, last
	return netip.AddrFrom16(address).String()
}

func (c *cluster) range4(first byte) string { return c.address4(first) + "-" + c.address4(first+4) }

func (c *cluster) range6(first byte) string { return c.address6(first) + "-" + c.address6(first+4) }

func (c *cluster) command(program string, args ...string) *exec.Cmd {
	if program == "fairlead" {
		program = filepath.Join(c.dir, program)
	}
	cmd := exec.Command(program, args...)
	// The user's own kubeconfig is neither read nor written.
	cmd.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(c.dir, "kubeconfig"),
		"KUBECACHEDIR="+filepath.Join(c.dir, "cache"), "KUBERC=off", "CGO_ENABLED=0")
	return cmd
}

// try returns a program's standard output. The error quotes all that it printed.
func (c *cluster) try(stdin, program string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := c.command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (c *cluster) pipe(stdin, program string, args ...string) string {
	c.Helper()
	out, err := c.try(stdin, program, args...)
	c.must(err)
	return out
}

func (c *cluster) run(program string, args ...string) string {
	c.Helper()
	return c.pipe("", program, args...)
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) wait(what string, check func() error) {
	c.Helper()
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(200 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}

type story struct {
	name string
	tell func(*cluster)
}

// tell tells stories of which the first starts with no load balancer, and each other where the last one ended.
func (c *cluster) tell(t *testing.T, stories ...story) {
	for _, s := range stories {
		passed := t.Run(s.name, func(t *testing.T) {
			inner := *c
			inner.TB = t
			defer inner.reportFailure()
			if s.name == stories[0].name {
				inner.empty()
			}
			s.tell(&inner)
		})
		if !passed {
			return
		}
	}
}

func (c *cluster) reportFailure() {
	if !c.Failed() {
		return
	}
	for _, args := range [][]string{
		{inFairlead, "get", "pods,replicasets", "--output=wide"},
		{"describe", "services", "--selector=story"},
		{inFairlead, "logs", "--selector=" + fairleadLabel, "--prefix", "--tail=40"},
	} {
		out, err := c.try("", "kubectl", args...)
		c.Log(out, err)
	}
}

// firewall inserts an iptables rule on a node, and returns a function that deletes it.
func (c *cluster) firewall(node, rule string) (undo func()) {
	change := func(how string) {
		c.run("docker", append([]string{"exec", node, "iptables", "--wait", how}, strings.Fields(rule)...)...)
	}
	change("--insert")
	return func() { change("--delete") }
}
