// These scenarios test pools with a dhcp or an auto entry against real DHCP servers.
package dhcp_test

import (
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "kea", lab.RevisionTool(lab.LastRelease)) }
