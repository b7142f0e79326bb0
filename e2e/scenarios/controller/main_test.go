// These scenarios test what the controller decides: addresses, configuration and the Ready condition.
package controller_test

import (
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
