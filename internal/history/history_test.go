package history

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var (
	web      = view.Key{Namespace: "shop", Name: "web"}
	v4, v6   = netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("fd00::1")
	nodeDown = reason.Why{Reason: "NodeDown", Detail: "birch is down"}
	noPod    = reason.Why{Reason: "NoEndpoints", Detail: "no pod"}
)

func at(seconds float64) time.Time {
	return time.Unix(1e9, 0).Add(time.Duration(seconds * float64(time.Second)))
}

func is(dark bool) func(view.Key) bool { return func(view.Key) bool { return dark } }

// writer is a Log together with its Store.
type writer struct {
	*Log
	object v1alpha1.History
	writes int
	// unread is true while the object cannot be read, and dark is what the writer finds as it starts.
	unread, dark bool
}

func newWriter() *writer { return &writer{Log: &Log{}} }

func (w *writer) Earlier() ([]v1alpha1.HistoryEntry, bool) { return w.object.Entries, !w.unread }

func (w *writer) Put(entries []v1alpha1.HistoryEntry) {
	w.object.Entries = entries
	w.writes++
}

func (w *writer) restart(dark bool)    { w.Log, w.dark = &Log{}, dark }
func (w *writer) tick(seconds float64) { w.Save(w, at(seconds), is(w.dark)) }

// account is as in "10 Outage NodeDown 54".
func account(now float64, dark bool, writers ...*writer) string {
	var objects []v1alpha1.History
	for _, w := range writers {
		w.tick(now)
		objects = append(objects, w.object)
	}
	var lines []string
	for _, e := range Merge(objects, at(now), is(dark)) {
		line := fmt.Sprint(e.Time.Sub(at(0)).Seconds(), " ", e.Kind, " ", e.Reason, " ", e.DarkSeconds)
		if e.Ongoing {
			line += " ongoing"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, ", ")
}

func must(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAnOutageThatSeveralSawIsToldOnce(t *testing.T) {
	speaker, dying, controller := newWriter(), newWriter(), newWriter()
	speaker.Dark(web, nil, nodeDown, at(10))
	dying.Dark(web, nil, nodeDown, at(10.25))
	speaker.Moved(web, Transfer{v4, "birch", "cedar", nodeDown, time.Second / 4}, at(10.25))
	controller.Dark(web, nil, noPod, at(50))
	must(t, account(55, true, speaker, dying, controller), "10 Move NodeDown 0.25, 10 Outage NodeDown 45 ongoing")
	speaker.EndOutage(web, at(64))
	controller.EndOutage(web, at(63))
	must(t, account(70, false, speaker, dying, controller), "10 Move NodeDown 0.25, 10 Outage NodeDown 54")
	controller.Dark(web, nil, noPod, at(100))
	must(t, account(110, true, speaker, dying, controller),
		"10 Move NodeDown 0.25, 10 Outage NodeDown 54, 100 Outage NoEndpoints 10 ongoing")
	merged := Merge([]v1alpha1.History{speaker.object, controller.object}, at(110), is(true))
	if got := DarkSeconds(merged)[web]; got != 64 {
		t.Errorf("it was dark for %v s in all", got)
	}
}

func TestARestartInAnOutage(t *testing.T) {
	w := newWriter()
	w.Dark(web, nil, noPod, at(10))
	w.tick(12)
	w.restart(true)
	w.Dark(web, nil, nodeDown, at(20))
	if w.tick(30); w.writes != 1 {
		t.Errorf("there were %d writes", w.writes)
	}
	w.EndOutage(web, at(40))
	w.Dark(web, nil, noPod, at(50))
	w.tick(52)
	w.restart(false)
	must(t, account(1000, true, w), "10 Outage NoEndpoints 30, 50 Outage NoEndpoints 0")
}

func TestNothingIsWrittenOverWhatHasNotBeenRead(t *testing.T) {
	w := newWriter()
	w.Renumbered(web, []netip.Addr{v4}, nil, noPod, at(1))
	w.tick(1)
	w.restart(false)
	w.unread = true
	w.Moved(web, Transfer{Address: v4, Why: nodeDown}, at(5))
	must(t, account(10, false, w), "1 AddressChange NoEndpoints 0")
	w.unread = false
	must(t, account(20, false, w), "1 AddressChange NoEndpoints 0, 5 Move NodeDown 0")
}

func TestWhatIsNoNews(t *testing.T) {
	w := newWriter()
	w.Renumbered(web, nil, []netip.Addr{v4}, noPod, at(0))
	w.Dark(web, nil, noPod, at(1))
	w.tick(1.5)
	w.EndOutage(web, at(1.9))
	if w.tick(100); w.writes > 0 {
		t.Errorf("it wrote %+v", w.object)
	}
}

func TestBothFamiliesMoveInOneEntry(t *testing.T) {
	w := newWriter()
	w.Moved(web, Transfer{v6, "birch", "cedar", nodeDown, 0}, at(1))
	w.tick(1)
	w.Moved(web, Transfer{v4, "birch", "cedar", nodeDown, 0}, at(1.1))
	w.tick(10)
	text, err := json.Marshal(Merge([]v1alpha1.History{w.object}, at(10), is(false)))
	if err != nil {
		t.Fatal(err)
	}
	must(t, string(text), `[{"time":"2001-09-09T01:46:41Z","service":"shop/web","kind":"Move",`+
		`"addresses":["10.0.0.1","fd00::1"],"from":"birch","to":"cedar","reason":"NodeDown","message":"birch is down",`+
		`"darkSeconds":0}]`)
}

func TestARushIsBoundedInSizeAndInWrites(t *testing.T) {
	w, long := newWriter(), strings.Repeat("n", 253)
	why := reason.Why{Reason: "OwnerUnreachable", Detail: strings.Repeat("é", 1000)}
	for i := range 10_000 {
		key := view.Key{Namespace: long[:63], Name: fmt.Sprint(long[:58], i)}
		w.Moved(key, Transfer{v6, long, long, why, time.Second}, at(float64(i)/1000))
		w.tick(float64(i) / 1000)
	}
	for i := range 2000 {
		w.Moved(web, Transfer{Address: v4, Why: why}, at(float64(20+i)))
	}
	w.tick(3000)
	text, err := json.Marshal(w.object)
	if err != nil || len(w.object.Entries) != maxEntries || len(text) > 1200<<10 || w.writes > 5 {
		t.Errorf("%d entries in %d bytes and %d writes: %v", len(w.object.Entries), len(text), w.writes, err)
	}
	if got := strings.Count(string(text), `"shop/web"`); got != maxEachService {
		t.Errorf("the Service that flaps has %d entries", got)
	}
}
