package lab

import "os"

// ServeAsPod makes a network namespace outside any lab, as in a virtual machine, serve what a node's pod does.
func ServeAsPod(t T, node string, namespace *os.File) {
	(&Host{Name: "pod-on-" + node, lab: &Lab{t: t}, namespace: namespace}).serve()
}
