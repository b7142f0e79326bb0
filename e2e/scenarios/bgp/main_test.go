// These scenarios test BGP and BFD against BIRD and FRR, and BGP sessions against GoBGP and OpenBGPD too.
package bgp_test

import (
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "gobgp", "openbgpd", "fakeroot") }
