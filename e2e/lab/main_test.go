package lab_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestMain(m *testing.M) {
	lab.Isolate("test")
	code := m.Run()
	if code == 0 && wholeSuiteRan() {
		if err := auditSuite(); err != nil {
			fmt.Println("--- FAIL: the audit of the whole suite:", err)
			code = 1
		}
	}
	os.Exit(code)
}

func wholeSuiteRan() bool {
	return !slices.ContainsFunc([]string{"test.run", "test.skip", "test.list"}, func(name string) bool {
		return flag.Lookup(name).Value.String() != ""
	})
}

// story tells one of several stories that share a lab. Each builds on the last, so a failure ends the test.
func story(t *testing.T, l *lab.Lab, name string, tell func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, func(t *testing.T) { l.Use(t); tell(t) }) {
		t.FailNow()
	}
}
