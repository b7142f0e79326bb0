// Package history keeps what happened to Services after Events and logs have gone: moves, outages and changes of
// address. The controller and each speaker keep a Log, which they store in a History object of their own, so that none
// depends on another being up. Merge makes one account of them. The package is pure.
package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The kinds of entry.
const (
	Move          = "Move"
	Outage        = "Outage"
	AddressChange = "AddressChange"
)

// clockSkew is how far apart two writers' accounts of one outage may lie, and still be taken for one.
const clockSkew = time.Second

// Entry is one thing that happened to a Service, as fairlead history prints it.
type Entry struct {
	// Time is when it began.
	Time time.Time `json:"time"`
	// Service is as in shop/web.
	Service   string   `json:"service"`
	Kind      string   `json:"kind"`
	Addresses []string `json:"addresses"`
	// From and To are nodes for a Move, addresses for an AddressChange, and empty for an Outage.
	From    string `json:"from"`
	To      string `json:"to"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// DarkSeconds is how long clients could not reach the Service, or have not so far.
	DarkSeconds float64 `json:"darkSeconds"`
	Ongoing     bool    `json:"ongoing,omitempty"`
}

// End is when the Service could be reached again.
func (e Entry) End() time.Time {
	return e.Time.Add(time.Duration(e.DarkSeconds * float64(time.Second)).Round(time.Millisecond))
}

func (e *Entry) lastUntil(end time.Time) {
	e.DarkSeconds = max(e.DarkSeconds, float64(end.Sub(e.Time).Milliseconds())/1000)
}

// Key names the Service.
func (e Entry) Key() view.Key { return keyOf(e.Service) }

func keyOf(service string) view.Key {
	namespace, name, _ := strings.Cut(service, "/")
	return view.Key{Namespace: namespace, Name: name}
}

// Merge returns the entries of all writers, oldest first, with each outage once. isDark says whether a Service exists
// and is not Ready now, since a writer may have died in the middle of an outage.
func Merge(objects []v1alpha1.History, now time.Time, isDark func(view.Key) bool) []Entry {
	entries, outages := []Entry{}, map[string][]Entry{}
	for _, object := range objects {
		for _, stored := range object.Entries {
			e := Entry{
				Time: stored.Time.UTC(), Service: stored.Service, Kind: stored.Kind,
				Addresses: append([]string{}, stored.Addresses...), From: stored.From, To: stored.To,
				Reason: stored.Reason, Message: stored.Message,
				DarkSeconds: float64(max(stored.DarkMilliseconds, 0)) / 1000, Ongoing: stored.Ongoing,
			}
			if e.Kind == Outage {
				outages[e.Service] = append(outages[e.Service], e)
			} else {
				entries = append(entries, e)
			}
		}
	}
	for _, service := range slices.Sorted(maps.Keys(outages)) {
		entries = append(entries, mergeOutages(outages[service], now, isDark(keyOf(service)))...)
	}
	slices.SortStableFunc(entries, oldestFirst)
	return entries
}

func oldestFirst(a, b Entry) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Service, b.Service), cmp.Compare(a.Kind, b.Kind))
}

// mergeOutages joins the accounts of one Service's outages where they overlap. The cause is that of the earliest.
func mergeOutages(accounts []Entry, now time.Time, darkNow bool) []Entry {
	var lastEnd time.Time
	for _, e := range accounts {
		if e.DarkSeconds > 0 && e.End().After(lastEnd) {
			lastEnd = e.End()
		}
	}
	slices.SortStableFunc(accounts, oldestFirst)
	var merged []Entry
	for _, e := range accounts {
		// It is over if anyone has seen the Service come back since.
		if e.Ongoing = e.Ongoing && darkNow && e.Time.After(lastEnd); e.Ongoing {
			e.lastUntil(now)
		}
		if len(merged) == 0 || e.Time.After(merged[len(merged)-1].End().Add(clockSkew)) {
			merged = append(merged, e)
			continue
		}
		last := &merged[len(merged)-1]
		last.lastUntil(e.End())
		last.Ongoing = last.Ongoing || e.Ongoing
	}
	for i, e := range merged {
		if e.DarkSeconds == 0 && !e.Ongoing {
			merged[i].Message += " (its end was not seen)"
		}
	}
	return merged
}

// DarkSeconds adds up the time for which each Service was dark. A move within an outage adds nothing to it. The entries
// must be oldest first.
func DarkSeconds(entries []Entry) map[view.Key]float64 {
	sums, counted := map[view.Key]float64{}, map[view.Key]time.Time{}
	for _, e := range entries {
		key, from := e.Key(), e.Time
		if counted[key].After(from) {
			from = counted[key]
		}
		if e.End().After(from) {
			sums[key] += e.End().Sub(from).Seconds()
			counted[key] = e.End()
		}
	}
	return sums
}
