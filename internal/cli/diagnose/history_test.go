package diagnose

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestHistoryIsPickedByServiceAndByTime(t *testing.T) {
	entry := func(ago time.Duration, service, fields string) string {
		return fmt.Sprintf("{time: %q, service: %s, %s},",
			time.Now().Add(-ago).UTC().Format("2006-01-02T15:04:05.000000Z"), service, fields)
	}
	c := newCluster(t, service("dark", "10.0.0.200", ""),
		`{apiVersion: fairlead.io/v1alpha1, kind: History, metadata: {name: birch, namespace: $NS}, entries: [`+
			entry(5*time.Hour, "default/dark", "kind: Outage, ongoing: true")+
			entry(4*time.Hour, "default/gone", "kind: Outage, ongoing: true")+
			entry(3*time.Hour, "shop/cart", "kind: Outage, darkMilliseconds: 7200000")+
			entry(time.Minute, "shop/cart", "kind: Move")+"]}")
	s := c.read()
	for _, test := range []struct {
		key   view.Key
		since time.Duration
		want  string
	}{
		{view.Key{}, 0, "dark:5h gone:0h cart:2h cart:0h"},
		{view.Key{}, 2 * time.Hour, "dark:5h cart:2h cart:0h"},
		{view.Key{Namespace: "shop"}, 30 * time.Minute, "cart:0h"},
		{view.Key{Namespace: "default", Name: "gone"}, 0, "gone:0h"},
		{view.Key{Namespace: "default", Name: "gone"}, time.Hour, ""},
	} {
		h, err := s.History(t.Context(), test.key, test.since)
		var got []string
		for _, e := range h.Entries {
			got = append(got, fmt.Sprintf("%s:%.0fh", e.Key().Name, e.DarkSeconds/3600))
		}
		if err != nil || strings.Join(got, " ") != test.want {
			t.Errorf("%v since %s: got %q and %v, want %q", test.key, test.since, got, err, test.want)
		}
	}

	c.forbid("list histories")
	s = c.read()
	if _, err := s.History(t.Context(), view.Key{}, 0); err == nil || len(s.Latest(view.Key{})) > 0 {
		t.Errorf("with no permission, the error is %v and the latest entries are %v", err, s.Latest(view.Key{}))
	}
}

func TestOutageGoesOnWhileADeadNodesLeaseStillRuns(t *testing.T) {
	began := time.Now().Add(-10 * time.Second).UTC().Format("2006-01-02T15:04:05.000000Z")
	for dead, want := range map[string]bool{"birch": true, "": false} {
		c := newCluster(t, append(announced("web", "10.0.0.200"), speaker("cedar", "deadNodes: ["+dead+"]"),
			`{apiVersion: fairlead.io/v1alpha1, kind: History, metadata: {name: cedar, namespace: $NS},
  entries: [{time: "`+began+`", service: default/web, kind: Outage, ongoing: true}]}`)...)
		if e := c.read().Latest(view.Key{})[0]; e.Ongoing != want || (e.DarkSeconds > 0) != want {
			t.Errorf("with %q dead, the entry is %+v", dead, e)
		}
	}
}
