package lab

import (
	"net/netip"
	"os"
)

// ServeAsPod makes a network namespace outside any lab, as in a virtual machine, serve what a node's pod does.
func ServeAsPod(t T, node string, namespace *os.File) {
	(&Host{Name: "pod-on-" + node, lab: &Lab{t: t}, namespace: namespace}).serve()
}

// PingFrom is Host.PingAs from such a namespace.
func PingFrom(namespace *os.File, addr netip.Addr, id int) error {
	return (&Host{Name: namespace.Name(), namespace: namespace}).PingAs(addr, id)
}
