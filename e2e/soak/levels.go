package soak

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// level is what a role holds while nothing happens.
type level struct {
	goroutines, sockets int
	// heapMiB is the size at which the collector will next run, which follows the memory in use and not the garbage.
	heapMiB float64
	// residentMiB is only reported: it grows as code is first run, and the runtime gives pages back when it likes.
	residentMiB float64
}

func (l level) String() string {
	return fmt.Sprintf("%d goroutines, %d sockets, heap goal %.0f MiB, resident %.0f MiB",
		l.goroutines, l.sockets, l.heapMiB, l.residentMiB)
}

// exceeds leaves room for requests in flight, and for caches and buffers to fill. One goroutine or socket lost at each
// fault, or at each change, soon uses that up.
func (l level) exceeds(first level) bool {
	return l.goroutines > first.goroutines+8 || l.sockets > first.sockets+2 || l.heapMiB > 1.5*first.heapMiB+8
}

// levels are kept by job, since the controllers swap theirs: before the first fault, and after the latest.
type levels struct{ first, last map[string]level }

func (s *soak) levelled() (err error) {
	leader, standby := s.leader()
	jobs := map[string]*role{"the leader": leader, "the standby": standby}
	for _, r := range s.speakers {
		jobs[r.name] = r
	}
	now := map[string]level{}
	for job, r := range jobs {
		var unread error
		if now[job], unread = r.level(); unread != nil {
			return fmt.Errorf("%s: %w", r.name, unread)
		}
	}
	if s.levels.last = now; s.levels.first == nil {
		s.levels.first = now
	}
	for job, r := range jobs {
		first := s.levels.first[job]
		if r == standby {
			// It may have led, and its collector runs only every two minutes.
			first.heapMiB = s.levels.first["the leader"].heapMiB
		}
		if now[job].exceeds(first) {
			err = errors.Join(err, fmt.Errorf("%s has %v, and began with %v", job, now[job], first))
		}
	}
	return err
}

func (r *role) level() (l level, err error) {
	folder := fmt.Sprintf("/proc/%d/fd/", r.PID())
	descriptors, err := os.ReadDir(folder)
	if err != nil {
		return l, err
	}
	for _, d := range descriptors {
		if target, _ := os.Readlink(folder + d.Name()); strings.HasPrefix(target, "socket:") {
			l.sockets++
		}
	}
	page, err := r.Metrics(r.metricsPort)
	if err != nil {
		return l, err
	}
	goroutines, errGoroutines := metric(page, "go_goroutines")
	heap, errHeap := metric(page, "go_memstats_next_gc_bytes")
	resident, errResident := metric(page, "process_resident_memory_bytes")
	l.goroutines, l.heapMiB, l.residentMiB = int(goroutines), heap/(1<<20), resident/(1<<20)
	return l, errors.Join(errGoroutines, errHeap, errResident)
}

func metric(page, name string) (value float64, err error) {
	_, rest, _ := strings.Cut(page, "\n"+name+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		return 0, fmt.Errorf("reading the metric %s: %w", name, err)
	}
	return value, nil
}

func (l levels) summary() string {
	text := "before the first fault, and after the last:"
	for _, job := range slices.Sorted(maps.Keys(l.first)) {
		text += fmt.Sprintf("\n%s: %v; %v", job, l.first[job], l.last[job])
	}
	return text
}
