package controller

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/history"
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
