package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/history"
)

func TestHistoryShowsEachEntryAndATimeline(t *testing.T) {
	from := time.Date(2026, 3, 1, 3, 0, 0, 0, time.Local)
	at := func(minute int) time.Time { return from.Add(time.Duration(minute)*time.Minute + time.Second) }
	p := &page{}
	p.history(diagnose.History{From: from, To: from.Add(40 * time.Minute), Entries: []history.Entry{
		{Time: at(-5), Service: "a/dns", Kind: history.Outage, Reason: "NoEndpoints", DarkSeconds: 360},
		{Time: at(10), Service: "a/web", Kind: history.Outage, Reason: "NoSpeaker", Message: "none runs",
			DarkSeconds: 54.04},
		{Time: at(10), Service: "a/web", Kind: history.Move, Addresses: []string{"10.0.0.1"}, From: "elm", To: "birch",
			Reason: "OwnerDead", Message: "it is silent", DarkSeconds: 0.16},
		{Time: at(20), Service: "a/web", Kind: history.AddressChange, From: "10.0.0.1", Reason: "Stranded"},
		{Time: at(38), Service: "a/dns", Kind: history.Outage, Reason: "NoPool", DarkSeconds: 119, Ongoing: true},
		{Time: at(90), Service: "a/web", Kind: history.Move, Addresses: []string{"fd::1"}, From: "birch", To: "elm",
			Reason: "Cordoned"},
	}})
	want := strings.TrimPrefix(`
History since 2026-03-01 03:00:00

TIME                 SERVICE  DARK   EVENT                          REASON
2026-03-01 02:55:01  a/dns    6m0s   outage                         NoEndpoints
2026-03-01 03:10:01  a/web    54s    outage                         NoSpeaker
    none runs
2026-03-01 03:10:01  a/web    160ms  moved from elm to birch        OwnerDead
    10.0.0.1: it is silent
2026-03-01 03:20:01  a/web    -      changed from 10.0.0.1 to none  Stranded
2026-03-01 03:38:01  a/dns    still  outage                         NoPool
2026-03-01 04:30:01  a/web    -      moved from birch to elm        Cordoned

SERVICE  2026-03-01 03:00:00                  now  DARK   MOVES
a/dns    ██────────────────────────────────────██  7m59s  0
a/web    ──────────█─────────◆──────────────────●  54s    2

█ outage  ◆ change of address  ● move
`, "\n")
	if got := p.text.String(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestSinceTakesDaysToo(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"1.5h": 90 * time.Minute, "2d": 48 * time.Hour, "1w1h": 169 * time.Hour, "0": 0, "-1h": 0, "12": 0, "today": 0,
	} {
		if got, err := parsePeriod(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s gives %v and %v", text, got, err)
		}
	}
}
