package mirror

import (
	"testing"
	"testing/synctest"

	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestALoneEndpointChangeWaitsForNoBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, web := &Mirror{wake: make(chan struct{}, 1)}, view.Key{Name: "web"}
		m.dirty.services = map[view.Key]struct{}{}
		wakes := func(change func(view.Key)) bool {
			change(web)
			select {
			case <-m.wake:
				return true
			default:
				return false
			}
		}
		for range burstSize {
			wakes(m.touchService)
		}
		if wakes(m.touchService) || !wakes(m.touchEndpoints) {
			t.Fatal("in a burst of other changes, only a change of endpoints should be handed on at once")
		}
		for range burstSize {
			wakes(m.touchEndpoints)
		}
		if wakes(m.touchEndpoints) {
			t.Fatal("a burst of changes to endpoints is not batched")
		}
	})
}
