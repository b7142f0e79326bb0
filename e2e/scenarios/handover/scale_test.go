package handover_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func newLargeCluster(t *testing.T, nodes int) *cluster {
	l := lab.New(t, lab.Nodes(nodes), lab.LongLeases(), lab.NoRoles())
	// All namespaces share one table of neighbours, which by default holds 1,024 that are not permanent.
	for _, node := range l.Nodes {
		var commands strings.Builder
		for _, other := range node.Others() {
			fmt.Fprintf(&commands, "neighbour replace %s lladdr %s dev eth0\n", other.IPv4, other.MAC)
			fmt.Fprintf(&commands, "neighbour replace %s lladdr %s dev eth0\n", other.IPv6, other.MAC)
		}
		node.IP("%s", &commands)
	}
	l.Nodes[0].UseIPTables()
	l.StartRoles()
	return clusterOf(l)
}

// move is moveTo by the command, which takes no longer for many nodes.
func (c *cluster) move(node *lab.Node) {
	c.WaitPrints(fmt.Sprint("fairlead move web --to ", node), 0)
	c.WaitOwner(c.web, node)
	c.waitClientUses(node, c.web)
}

func TestSlowTwelveNodes(t *testing.T) {
	c := newLargeCluster(t, 12)
	last := c.Nodes[len(c.Nodes)-1]
	for name, restart := range map[string]func(){
		"restarts":  func() { last.Speaker.Restart() },
		"is killed": func() { last.Speaker.Kill(); last.Speaker.Start(); last.Speaker.WaitReady() },
	} {
		c.Story(t, "connections are two moves old, and the owner's speaker "+name, func(*testing.T) {
			c.move(c.birch)
			oldest := c.Client.OpenTraffic(c.web)
			c.move(c.Nodes[6])
			older := c.Client.OpenTraffic(c.web)
			c.move(last)
			restart()
			oldest.Wake().MustEcho()
			older.Wake().MustEcho()
			c.Keeps(0, c.web, last)
		})
	}
}

func TestSlowThirtyNodesAndTenThousandFlows(t *testing.T) {
	c := newLargeCluster(t, 30)
	const each = 2500
	c.move(c.birch)
	// The page is fetched on a connection that stays open. The echo server would need four descriptors for each.
	connections := c.openFlows(t, "tcp", c.web.Port, each, nil)
	datagrams := c.openFlows(t, "udp", c.web.Port+1, each, nil)
	mustWork := func() {
		t.Helper()
		datagrams.mustEcho(t)
		connections.mustExchange(t, "GET / HTTP/1.1\r\nHost: web\r\n\r\n", "\n")
		datagrams.mustEcho(t)
	}
	mustWork()
	for _, node := range []*lab.Node{c.Nodes[14], c.Nodes[29]} {
		c.move(node)
		mustWork()
		c.mustHaveUDPFlows(t, node, 0)
	}
	c.mustHaveUDPFlows(t, c.birch, len(datagrams))

	c.Story(t, "connections beyond the most that a node remembers live on too", func(*testing.T) {
		older := c.Client.Dial(c.web)
		fillHomes(c.cedar)
		c.move(c.cedar)
		older.MustEcho()
	})
}

// fillHomes leaves a node no room to note where a flow belongs.
func fillHomes(node *lab.Node) {
	const limit, batch = 1 << 17, 1 << 12
	for family, home := range map[string]string{"ip": "10.77.0.11", "ip6": "fd77::11"} {
		for first := 0; first < limit; first += batch {
			var keys []string
			for i := first; i < first+batch; i++ {
				keys = append(keys, fmt.Sprintf("1:%x . %d . 1 . tcp timeout 1h", i>>16, i&0xffff))
			}
			node.Nft("add element %[1]s fairlead homed { %[2]s }\nadd element %[1]s fairlead home { %[3]s : %[4]s }",
				family, strings.Join(keys, ", "), strings.Join(keys, " : "+home+", "), home)
		}
	}
}
