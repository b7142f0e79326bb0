package soak

import (
	"strings"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// anchorPrefix starts the names of the anchors, which are the Services that the churn never touches. No fault of one
// node takes all the backends of an anchor, so each must be reachable throughout.
const anchorPrefix = "anchor-"

func isAnchor(service string) bool { return strings.HasPrefix(service, anchorPrefix) }

// An anchor keeps connections open, to show which faults break them.
type anchor struct {
	*lab.Service
	connections *lab.Connections
}

// anchorsOnLAN is how many of the first anchors have addresses of the pool lan.
const anchorsOnLAN = 4

// addAnchors makes one for each way to be announced. The churn will strand the one in the shifting pool.
func (s *soak) addAnchors() {
	add := func(name string, options ...lab.ServiceOption) {
		s.anchors = append(s.anchors, &anchor{Service: s.Service(anchorPrefix+name, options...)})
	}
	add("first")
	add("second")
	add("third")
	add("local", lab.Local(s.Nodes...))
	add("routed", lab.FromPool(routed.name))
	add("stranded", lab.FromPool(shifting.name))
}

// checkConnections counts the open connections that the last fault broke, and opens new ones in their place.
func (s *soak) checkConnections(f fault) {
	for _, a := range s.anchors {
		failures := a.connections.Broken()
		s.kept += a.connections.Count() - len(failures)
		if len(failures) == 0 {
			continue
		}
		if !f.breaks {
			s.t.Fatalf("%v broke %d of %d connections to %s, the first with: %v",
				f, len(failures), a.connections.Count(), a.Name, failures[0])
		}
		s.journal.note("%d connections to %s broke", len(failures), a.Name)
		s.broken += len(failures)
		a.connections.Close()
		a.connections = s.Client.Dial(a.Service)
	}
}
