package lab

import "os"

// NewNetwork starts a lab that has the LAN and its hosts, but no cluster, and so costs next to nothing. It ends with t.
func NewNetwork(t T) *Lab {
	t.Helper()
	l := &Lab{t: t}
	dir, err := os.MkdirTemp(scratch, "network")
	l.must(err)
	l.Dir = dir
	t.Cleanup(l.close)
	l.buildLANs()
	return l
}
