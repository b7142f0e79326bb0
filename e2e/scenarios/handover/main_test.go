// These scenarios test the speaker's nftables rules: connections that survive a move, ping, and closed ports.
package handover_test

import (
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "ufw", "firewalld") }
