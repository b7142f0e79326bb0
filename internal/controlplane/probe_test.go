package controlplane

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
)

// script is a server that gives one status in each second from its start. With 0 it takes no connection.
type script struct {
	start    time.Time
	statuses []int
}

func (s script) RoundTrip(*http.Request) (*http.Response, error) {
	status := s.statuses[time.Since(s.start)/time.Second]
	if status == 0 {
		return nil, errors.New("connection refused")
	}
	return &http.Response{StatusCode: status, Body: http.NoBody}, nil
}

func TestProbeFindings(t *testing.T) {
	const ready, alive, unready, down = report.Ready, report.Alive, report.Unready, report.Down
	for what, test := range map[string]struct {
		statuses []int
		want     []report.Health
	}{
		"refuses anonymous requests": {[]int{401, 403, 429}, []report.Health{alive}},
		"loses etcd":                 {[]int{200, 500, 200}, []report.Health{ready, unready, ready}},
		"starts":                     {[]int{0, 403, 403, 500, 200}, []report.Health{down, unready, ready}},
		"starts, and goes on refusing": {
			[]int{0, 401, 401, 401, 401, 401, 401}, []report.Health{down, unready, alive},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(len(test.statuses))*time.Second-1)
			defer cancel()
			p := newProbe("https://server/readyz", "")
			p.client.Transport = script{time.Now(), test.statuses}
			var got []report.Health
			p.run(ctx, func(health report.Health) { got = append(got, health) })
			if got = slices.Compact(got); !slices.Equal(got, test.want) {
				t.Errorf("a server that %s is %v, want %v", what, got, test.want)
			}
		})
	}
}
