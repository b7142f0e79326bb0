package history

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// These keep an object near 300 kB when it is full, and under etcd's 1.5 MB with the longest names. One Service
	// that flaps cannot push out the others.
	maxEntries, maxEachService, maxMessage = 1000, 50, 256
	// writeInterval is the least time between two writes, so that a thousand moves cost a few.
	writeInterval = 3 * time.Second
	// shortestOutage leaves out the moment between two pods, or between two addresses, which a client's retry covers.
	shortestOutage = time.Second
	// sameMove is the time within which the moves of a Service's two addresses count as one.
	sameMove = 2 * time.Second
)

type entry = v1alpha1.HistoryEntry

// Log is what one writer has seen. The zero value is ready for use, and any goroutine may use it.
type Log struct {
	mu      sync.Mutex
	entries []*entry
	// dark has the outages under way. young are those of them that are not yet among the entries.
	dark, young map[view.Key]*entry
	// lastMove has each Service's latest move, until that is too old to be added to.
	lastMove map[view.Key]*entry
	// resumed is true once what an earlier process stored has been taken in. Until then a write would replace that.
	resumed, changed bool
	written          time.Time
}

func newEntry(kind string, key view.Key, addrs []netip.Addr, why reason.Why, at time.Time) *entry {
	message := why.Detail
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "..."
	}
	return &entry{
		Time: metav1.NewMicroTime(at), Service: key.String(), Kind: kind, Addresses: texts(addrs),
		Reason: string(why.Reason), Message: message,
	}
}

func texts(addrs []netip.Addr) []string {
	var all []string
	for _, addr := range addrs {
		all = append(all, addr.String())
	}
	return all
}

func (l *Log) add(e *entry) { l.entries, l.changed = append(l.entries, e), true }

func put(m *map[view.Key]*entry, key view.Key, e *entry) {
	if *m == nil {
		*m = map[view.Key]*entry{}
	}
	(*m)[key] = e
}

// Transfer is an address's passing from one node to another.
type Transfer struct {
	Address  netip.Addr
	From, To string
	Why      reason.Why
	// Dark is how long nobody answered for it.
	Dark time.Duration
}

// Moved records that an address of a Service has just reached another node.
func (l *Log) Moved(key view.Key, t Transfer, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := newEntry(Move, key, []netip.Addr{t.Address}, t.Why, now.Add(-t.Dark))
	e.From, e.To, e.DarkMilliseconds = t.From, t.To, t.Dark.Milliseconds()
	last := l.lastMove[key]
	if last == nil || last.From != e.From || e.Time.Sub(last.Time.Time) > sameMove ||
		slices.Contains(last.Addresses, e.Addresses[0]) {
		put(&l.lastMove, key, e)
		l.add(e)
		return
	}
	last.Addresses = slices.Sorted(slices.Values(slices.Concat(last.Addresses, e.Addresses)))
	last.DarkMilliseconds, l.changed = max(last.DarkMilliseconds, e.DarkMilliseconds), true
}

// Renumbered records that a Service's addresses have changed. Its first are no news, unless it had lost others.
func (l *Log) Renumbered(key view.Key, from, to []netip.Addr, why reason.Why, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(from) == 0 && l.dark[key] == nil {
		return
	}
	concerned := slices.SortedFunc(slices.Values(slices.Concat(from, to)), netip.Addr.Compare)
	e := newEntry(AddressChange, key, slices.Compact(concerned), why, now)
	e.From, e.To = strings.Join(texts(from), ","), strings.Join(texts(to), ",")
	l.add(e)
}

// Dark begins an outage, unless one is under way.
func (l *Log) Dark(key view.Key, addrs []netip.Addr, why reason.Why, since time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dark[key] == nil {
		e := newEntry(Outage, key, addrs, why, since)
		e.Ongoing = true
		put(&l.dark, key, e)
		put(&l.young, key, e)
	}
}

// EndOutage ends a Service's outage, if it has one: it is served again, or has gone.
func (l *Log) EndOutage(key view.Key, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.dark[key]
	if e == nil {
		return
	}
	e.Ongoing, e.DarkMilliseconds = false, now.Sub(e.Time.Time).Milliseconds()
	if l.young[key] == nil {
		l.changed = true
	} else if now.Sub(e.Time.Time) >= shortestOutage {
		l.add(e)
	}
	delete(l.dark, key)
	delete(l.young, key)
}

// Store is a writer's History object.
type Store interface {
	// Earlier returns what an earlier process stored, and whether that has been read yet.
	Earlier() ([]v1alpha1.HistoryEntry, bool)
	// Put replaces the entries. It must not block.
	Put([]v1alpha1.HistoryEntry)
}

// Save stores what is new, and keeps the Log in bounds. Call it about twice a second, once every Service has been
// looked at: an outage that an earlier process left open goes on if isDark says so.
func (l *Log) Save(store Store, now time.Time, isDark func(view.Key) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if earlier, read := store.Earlier(); read && !l.resumed {
		l.resume(earlier, isDark)
	}
	if entries, due := l.due(now); due {
		store.Put(entries)
	}
}

func (l *Log) resume(stored []v1alpha1.HistoryEntry, isDark func(view.Key) bool) {
	l.resumed = true
	for _, e := range stored {
		key := keyOf(e.Service)
		switch {
		case !e.Ongoing:
		case isDark(key) && l.dark[key] == l.young[key]:
			put(&l.dark, key, &e)
			delete(l.young, key)
		default:
			e.Ongoing, l.changed = false, true
		}
		l.entries = append(l.entries, &e)
	}
}

// due returns the entries to store now, and whether to.
func (l *Log) due(now time.Time) ([]v1alpha1.HistoryEntry, bool) {
	for key, e := range l.young {
		if now.Sub(e.Time.Time) >= shortestOutage {
			l.add(e)
			delete(l.young, key)
		}
	}
	if !l.changed || now.Sub(l.written) < writeInterval {
		return nil, false
	}
	l.trim(now)
	if !l.resumed {
		return nil, false
	}
	l.changed, l.written = false, now
	entries := make([]entry, len(l.entries))
	for i, e := range l.entries {
		entries[i] = *e
	}
	return entries, true
}

// trim keeps the latest entries.
func (l *Log) trim(now time.Time) {
	slices.SortStableFunc(l.entries, func(a, b *entry) int { return a.Time.Compare(b.Time.Time) })
	var kept []*entry
	counts := map[string]int{}
	for _, e := range slices.Backward(l.entries) {
		if counts[e.Service]++; counts[e.Service] <= maxEachService && len(kept) < maxEntries {
			kept = append(kept, e)
		}
	}
	slices.Reverse(kept)
	l.entries = kept
	for key, e := range l.lastMove {
		if now.Sub(e.Time.Time) > sameMove+time.Duration(e.DarkMilliseconds)*time.Millisecond {
			delete(l.lastMove, key)
		}
	}
}
