// These scenarios test the command line against a running cluster.
package cli_test

import (
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "helm", "helm3") }
