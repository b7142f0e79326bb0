package controller

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/history"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var web = view.Key{Namespace: "shop", Name: "web"}

func outage(from, seconds int64) v1alpha1.HistoryEntry {
	return v1alpha1.HistoryEntry{
		Time: metav1.NewMicroTime(time.Unix(from, 0)), Service: web.String(), Kind: history.Outage,
		DarkMilliseconds: seconds * 1000,
	}
}

func TestDarkSecondsNeverFallAsOldEntriesGo(t *testing.T) {
	var p past
	served := func(view.Key) bool { return false }
	for i, step := range []struct {
		entries []v1alpha1.HistoryEntry
		total   float64
		news    int
	}{
		{[]v1alpha1.HistoryEntry{outage(100, 54)}, 54, 1},
		{[]v1alpha1.HistoryEntry{outage(100, 54), outage(200, 2)}, 56, 0},
		{[]v1alpha1.HistoryEntry{outage(200, 2)}, 56, 0},
		{nil, 56, 0},
		{[]v1alpha1.HistoryEntry{outage(300, 10)}, 66, 1},
	} {
		news := p.update([]v1alpha1.History{{Entries: step.entries}}, time.Unix(1000, 0), served)
		p.count([]view.Key{web}, time.Unix(1000, 0), served)
		if p.darkTimes[web].total != step.total || len(news) != step.news {
			t.Errorf("step %d: the counter is %+v, and there is news of %v", i, p.darkTimes[web], news)
		}
	}
}

func TestOnlyTheOldestHistoriesOfDepartedNodesGo(t *testing.T) {
	p := past{objects: []v1alpha1.History{{}, {Node: "birch"}}}
	for i := range int64(keptDeparted + 2) {
		p.objects = append(p.objects,
			v1alpha1.History{Node: fmt.Sprint("gone-", i), Entries: []v1alpha1.HistoryEntry{outage(i, 1)}})
	}
	got := p.departed(func(node string) bool { return node == "birch" })
	if len(got) != 2 || got[0].Node != "gone-1" || got[1].Node != "gone-0" {
		t.Errorf("got %+v", got)
	}
}

// stored is a History object.
type stored []v1alpha1.HistoryEntry

func (s *stored) Earlier() ([]v1alpha1.HistoryEntry, bool) { return *s, true }
func (s *stored) Put(entries []v1alpha1.HistoryEntry)      { *s = entries }

func TestWhichOutagesAStartingControllerRecords(t *testing.T) {
	open := outage(100, 0)
	open.Ongoing = true
	waiting := view.Condition{Reason: string(verdict.Announcing)}
	for name, test := range map[string]struct {
		found   view.Condition
		earlier stored
		want    string
	}{
		"it was Ready":                  {view.Condition{True: true, Reason: "Announced"}, nil, "[200 for 30]"},
		"it was when the last one left": {view.Condition{Reason: string(noController.Reason)}, nil, "[200 for 30]"},
		"MetalLB serves it":             {view.Condition{}, nil, "[]"},
		"in the middle of a migration":  {waiting, nil, "[]"},
		"in the middle of an outage":    {waiting, stored{open}, "[100 for 130]"},
	} {
		c := &controller{planner: verdict.NewPlanner()}
		v := verdict.Verdict{Record: &view.ServiceRecord{
			Key: web, Status: view.ServiceStatus{Ready: test.found},
			Service: &view.Service{Key: web, Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.1")}},
		}}
		for _, second := range []int64{200, 230} {
			v.Ready = second > 200
			c.noteReadiness(v, time.Unix(second, 0))
			c.seen.Save(&test.earlier, time.Unix(second, 0), func(view.Key) bool { return !v.Ready })
		}
		var got []string
		for _, e := range test.earlier {
			got = append(got, fmt.Sprint(e.Time.Unix(), " for ", e.DarkMilliseconds/1000))
		}
		if fmt.Sprint(got) != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}
