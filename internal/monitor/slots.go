package monitor

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxScrapes allows for redundant Prometheus servers, and bounds what anyone else can make a role spend.
const maxScrapes = 4

// slots bounds the scrapes that are being answered. When all are taken, a new scrape gets the slot of the one that has
// waited longest for its client to read, so slow readers cannot keep a scraper out.
type slots struct {
	mu    sync.Mutex
	taken []*slot
}

// slot is the ResponseWriter of a scrape that has been let in.
type slot struct {
	http.ResponseWriter
	// writingSince is nil between writes.
	writingSince atomic.Pointer[time.Time]
}

func (s *slot) Write(data []byte) (int, error) {
	s.writingSince.Store(new(time.Now()))
	defer s.writingSince.Store(nil)
	return s.ResponseWriter.Write(data)
}

// take returns nil if every slot is taken by a scrape that is not waiting for its client.
func (s *slots) take(w http.ResponseWriter) *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.taken) == maxScrapes {
		i := s.slowest()
		if i < 0 {
			return nil
		}
		// A deadline in the past fails the blocked write. It cannot be set only if the connection is closed already.
		_ = http.NewResponseController(s.taken[i].ResponseWriter).SetWriteDeadline(time.Unix(1, 0))
		s.taken = slices.Delete(s.taken, i, i+1)
	}
	taken := &slot{ResponseWriter: w}
	s.taken = append(s.taken, taken)
	return taken
}

// slowest returns the index of the slot whose write began first, or -1 if none is writing.
func (s *slots) slowest() int {
	index, earliest := -1, time.Time{}
	for i, taken := range s.taken {
		if since := taken.writingSince.Load(); since != nil && (index < 0 || since.Before(earliest)) {
			index, earliest = i, *since
		}
	}
	return index
}

func (s *slots) release(done *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken = slices.DeleteFunc(s.taken, func(other *slot) bool { return other == done })
}
