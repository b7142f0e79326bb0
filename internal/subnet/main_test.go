package subnet_test

import (
	"flag"
	"testing"
)

// TestMain fixes the property test's seed, so that a failure repeats. -rapid.seed picks another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
