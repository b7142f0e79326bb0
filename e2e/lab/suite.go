package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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

// Story runs one of several subtests that share a lab. Each builds on the last, so a failure ends the test,
// unless it runs against a revision to see which stories fail there.
func (l *Lab) Story(t *testing.T, name string, run func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, func(t *testing.T) { l.Use(t); run(t) }) && os.Getenv(againstVariable) == "" {
		t.FailNow()
	}
}

// waitForSlot waits until fewer labs run, in all packages together, than the suite allows. The slot is held until the
// lab ends.
func (l *Lab) waitForSlot() {
	suite := os.Getenv(suiteVariable)
	if suite == "" {
		return
	}
	// Every lab also locks the folder, so that one that must run alone can wait for all the others.
	sharing := syscall.LOCK_SH
	if l.options.alone {
		sharing = syscall.LOCK_EX
	}
	for !l.tryLock(suite, sharing) {
		time.Sleep(slowestPoll)
	}
	slots, _ := filepath.Glob(filepath.Join(suite, "slot-*"))
	if len(slots) == 0 {
		l.t.Fatalf("%s names %s, which has no slots", suiteVariable, suite)
	}
	for !slices.ContainsFunc(slots, func(slot string) bool { return l.tryLock(slot, syscall.LOCK_EX) }) {
		time.Sleep(slowestPoll)
	}
}

// tryLock locks a file until the lab ends, unless another lab's lock is in the way.
func (l *Lab) tryLock(path string, how int) bool {
	file, err := os.Open(path)
	l.must(err)
	if syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB) != nil {
		file.Close()
		return false
	}
	l.t.Cleanup(func() { file.Close() })
	return true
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
