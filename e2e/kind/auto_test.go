//go:build kind

package kind

import (
	"net/netip"

	"go4.org/netipx"
)

// autoPoolServes is the README's example.
func autoPoolServes(c *cluster) {
	c.apply(c.run("fairlead", "manifests", "--pool", "auto"))
	c.createService("web", dualStack)
	if pages := c.mustServe("web"); len(pages) != 2 {
		c.Fatalf("got %v, want a page over each family", pages)
	}
	// The first of the last sixteen.
	want := netipx.PrefixLastIP(c.subnet6)
	for range 15 {
		want = want.Prev()
	}
	if got := c.addresses("web"); netip.MustParseAddr(got[1]) != want {
		c.Errorf("got %v, want %s in Docker's subnet %s", got, want, c.subnet6)
	}
	c.must(hasAll(c.run("fairlead", "status", "--wait"), want.String()+"-", "(auto)"))
}
