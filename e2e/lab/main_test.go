package lab_test

import (
	"os"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestMain(m *testing.M) {
	lab.Isolate("test")
	os.Exit(m.Run())
}

// story tells one of several stories that share a lab. Each builds on the last, so a failure ends the test.
func story(t *testing.T, l *lab.Lab, name string, tell func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, func(t *testing.T) { l.Use(t); tell(t) }) {
		t.FailNow()
	}
}
