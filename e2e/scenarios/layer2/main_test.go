// These scenarios test ARP, NDP and the election, on the wire.
package layer2_test

import (
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "ufw", "firewalld") }
