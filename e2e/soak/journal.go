package soak

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// digestLines is how much of the last fault a failure prints.
const digestLines = 150

// journal is the record of what was done and seen, and of the first invariant that broke. Any goroutine may use it.
type journal struct {
	// broken is closed when an invariant breaks.
	broken chan struct{}

	mu     sync.Mutex
	lines  []string
	faults []int // where each begins in lines
	first  error
}

func newJournal() *journal { return &journal{broken: make(chan struct{})} }

func (j *journal) note(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.add(fmt.Sprintf(format, args...))
}

func (j *journal) add(text string) {
	j.lines = append(j.lines, time.Now().Format("15:04:05.000 ")+text+"\n")
}

func (j *journal) begin(fault string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.faults = append(j.faults, len(j.lines))
	j.add("FAULT: " + fault)
}

func (j *journal) violate(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.first == nil {
		j.first = err
		j.add("BROKEN: " + err.Error())
		close(j.broken)
	}
}

func (j *journal) violation() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.first
}

// digest names every fault, and gives the end of the last in full.
func (j *journal) digest() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	var names []string
	from := max(0, len(j.lines)-digestLines)
	for _, at := range j.faults {
		names, from = append(names, j.lines[at]), max(from, at+1)
	}
	return strings.Join(slices.Concat(names, j.lines[from:]), "")
}

func (j *journal) whole() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Join(j.lines, "")
}
