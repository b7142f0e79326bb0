package kernel_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// awayFromItsHash leaves a Service on a node in the machine that the hash would not choose.
func (c *ipvsLab) awayFromItsHash(s *lab.Service) *machine {
	hash := func(m *machine) []byte {
		sum := sha256.Sum256([]byte(m.node.Name + "#" + s.Addresses()[0].String()))
		return sum[:]
	}
	owner := slices.MaxFunc(c.machines(), func(a, b *machine) int { return bytes.Compare(hash(a), hash(b)) })
	c.leaveOn(s, owner.node)
	return owner
}

// withdrawals has all three at once, since each change of a Service costs a sync of kube-proxy.
//
// kube-proxy itself has IPVS drop the entries of a Service that it deletes, and may drop those of a pod that becomes
// ready again, whose real server it deletes and adds. Only the connections that it leaves can be kept.
func (c *ipvsLab) withdrawals(t *testing.T) {
	c.waitHandOver()
	unready, unadvertised, remade := c.last, c.web, c.remade
	owners := map[string]*machine{}
	for _, s := range []*lab.Service{unready, unadvertised, remade} {
		owners[s.Name] = c.awayFromItsHash(s)
	}
	safe, toUnready, toRemade := c.open(t, "tcp", unadvertised), c.open(t, "tcp", unready), c.open(t, "tcp", remade)
	addresses := slices.Concat(remade.Addresses(), unready.Addresses(), unadvertised.Addresses())

	unready.SetEndpoints(lab.NotReady(c.outside))
	remade.Delete()
	advertisement := lab.L2Advertisement(unadvertised.Name, "ipAddressPools: ["+unadvertised.Name+"]")
	c.Delete(advertisement)
	c.WaitSilence(addresses...)
	// An emulated speaker that shares the processor with a sync can be later than a vacant address waits for it. Nor
	// can the check follow the sync, for which a node rightly loses addresses.
	resume := c.pauseKubeProxies(t)
	mustReturn := func(s *lab.Service) {
		if owner := c.Owner(s); owner != owners[s.Name].node {
			t.Errorf("%s has gone from %s to %s", s.Name, owners[s.Name].node, owner)
		}
	}
	unready.SetEndpoints(lab.Ready(c.outside))
	mustReturn(unready)
	remade = c.Service(remade.Name, lab.FromPool(remade.Name), lab.Endpoints(lab.Ready(c.outside)),
		ports("http", "tcp-echo"))
	mustReturn(remade)
	c.Apply(advertisement)
	mustReturn(unadvertised)
	resume()

	for _, m := range c.machines() {
		m.waitClusterIPs(remade)
		m.waitPods(unready, c.outside)
		m.waitPods(remade, c.outside)
	}
	c.Wait("no fault", c.noFault)
	left := slices.Concat(owners[unready.Name].carried(toUnready), owners[remade.Name].carried(toRemade))
	t.Logf("kube-proxy has left %d of %d connections", len(left), len(toUnready)+len(toRemade))
	slices.Concat(safe, left).mustEcho(t)
}

// waitClusterIPs shows that kube-proxy has seen a Service that was made again, since only those addresses are new.
func (m *machine) waitClusterIPs(s *lab.Service) {
	for _, addr := range s.Get().Spec.ClusterIPs {
		m.WaitUpTo(5*lab.Patience, "kube-proxy's sync on "+m.node.Name, func() error {
			if held := m.onNode("sleep 1; ip -brief address show kube-ipvs0"); !strings.Contains(held, " "+addr+"/") {
				return errors.New(held)
			}
			return nil
		})
	}
}
