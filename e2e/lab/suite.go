package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// suiteVariable names a folder that the packages of one run of hack/scenarios share. The folder holds one lock file
// for each lab that may run at once, and the requests that the audit of the whole suite reads.
const suiteVariable = "FAIRLEAD_LAB_SUITE"

// Main is the TestMain of a package of scenarios. The tools are those that it needs beyond hack/tools's group "test".
func Main(m *testing.M, tools ...string) {
	Isolate(append(tools, "test")...)
	os.Exit(m.Run())
}

// Story runs one of several subtests that share a lab. Each builds on the last, so a failure ends the test.
func (l *Lab) Story(t *testing.T, name string, run func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, func(t *testing.T) { l.Use(t); run(t) }) {
		t.FailNow()
	}
}

// waitForSlot waits until fewer labs run, in all packages together, than the suite allows. The slot is held until t
// ends.
func waitForSlot(t T) {
	suite := os.Getenv(suiteVariable)
	if suite == "" {
		return
	}
	for ; ; time.Sleep(slowestPoll) {
		slots, _ := filepath.Glob(filepath.Join(suite, "slot-*"))
		if len(slots) == 0 {
			t.Fatalf("%s names %s, which has no slots", suiteVariable, suite)
		}
		for _, path := range slots {
			slot, err := os.Open(path)
			if err != nil {
				t.Fatalf("%v", err)
			}
			if syscall.Flock(int(slot.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
				t.Cleanup(func() { slot.Close() })
				return
			}
			slot.Close()
		}
	}
}

// recordRequests leaves one lab's requests for the audit of the whole suite.
func recordRequests(requests []Request) error {
	suite := os.Getenv(suiteVariable)
	if suite == "" {
		return nil
	}
	file, err := os.CreateTemp(suite, "requests-")
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(requests), file.Close())
}

// RecordedRequests returns the requests of every lab that has ended in a suite's folder, but those with ExpectDenials.
func RecordedRequests(suite string) (all []Request, err error) {
	paths, err := filepath.Glob(filepath.Join(suite, "requests-*"))
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var requests []Request
		if err := json.Unmarshal(text, &requests); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, requests...)
	}
	return all, nil
}
