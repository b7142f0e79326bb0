// These scenarios test the roles as processes: their start, leader election, permissions, metrics and upgrades.
package roles_test

import (
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestMain(m *testing.M) {
	lab.Main(m, lab.RevisionTool(lab.FirstRelease), lab.RevisionTool(lab.LastRelease))
}
