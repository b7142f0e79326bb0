package host_test

import (
	"context"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

func TestAlarmRingsEachTimeThatItIsSet(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	alarm, ended := host.NewAlarm(), make(chan error)
	rang := wake.New()
	go func() { ended <- alarm.Run(ctx, rang.Send) }()
	for i := range 200 {
		// Some are in the past.
		at := time.Now().Add(time.Duration(i%4-1) * 300 * time.Microsecond)
		for rung := false; !rung || time.Now().Before(at); rung = true {
			alarm.Set(at)
			select {
			case <-rang:
			case <-time.After(time.Minute):
				t.Fatalf("it did not ring in round %d", i+1)
			}
		}
	}
	cancel()
	if err := <-ended; err != nil {
		t.Error(err)
	}
}
