package soak_test

import (
	"flag"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/soak"
)

// soakOptions are set by make soak. As they are, each fault comes once.
var soakOptions soak.Options

func init() {
	flag.Uint64Var(&soakOptions.Seed, "soak.seed", 1, "`number` that fixes the soak's faults and changes")
	flag.DurationVar(&soakOptions.Duration, "soak.duration", 0, "how long the soak goes on; 0 for each fault once")
	flag.StringVar(&soakOptions.Only, "soak.only", "", "run only the faults whose names match this `pattern`")
	flag.StringVar(&soakOptions.Binary, "soak.binary", "", "`path` of the fairlead to soak")
	flag.StringVar(&soakOptions.Logs, "soak.logs", "", "`folder` for the soak's journal and the roles' logs")
}

func TestSlowSoak(t *testing.T) {
	t.Parallel()
	soak.Run(t, soakOptions)
}
