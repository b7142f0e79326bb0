package controller

import (
	"fmt"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
)

func TestOnlyRepeatedOverwritesMakeTheControllerPause(t *testing.T) {
	ours := mirror.ServiceStatus{Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.1")}}
	for undoneAfter, want := range map[time.Duration]string{
		time.Second:     "[0s 0s 10s 20s 40s 1m20s 2m40s 5m0s 5m0s]",
		2 * time.Minute: "[0s 0s 0s 0s 0s 0s 0s 0s 0s]",
	} {
		var f fight
		var pauses []time.Duration
		now, record := time.Unix(0, 0), &mirror.ServiceRecord{}
		for round := range 9 {
			f.wrote(record, ours, now)
			if until, _ := f.pause(record, now); until.After(now) {
				t.Fatalf("round %d: a mirror that has yet to show the write counts as an overwrite", round)
			}
			now, record = now.Add(undoneAfter), &mirror.ServiceRecord{Version: strconv.Itoa(round)}
			until, _ := f.pause(record, now)
			pauses = append(pauses, max(0, until.Sub(now)))
			now = now.Add(pauses[round])
		}
		if got := fmt.Sprint(pauses); got != want {
			t.Errorf("undone after %s: it pauses for %s, want %s", undoneAfter, got, want)
		}
	}
}
