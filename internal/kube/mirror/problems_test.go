package mirror

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// records is a log that a test reads from a channel.
type records struct {
	slog.Handler
	lines chan slog.Record
}

func (records) Enabled(context.Context, slog.Level) bool { return true }

func (r records) Handle(_ context.Context, record slog.Record) error {
	r.lines <- record
	return nil
}

func TestAPoolIsGivenTimeForItsAdvertisement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := records{lines: make(chan slog.Record, 10)}
		m := &Mirror{client: &kube.Client{Log: slog.New(log)}}
		load := func(what string, wait time.Duration, lines int, reasons ...reason.Reason) {
			t.Helper()
			m.loaded.Problems = nil
			for _, r := range reasons {
				why := reason.Why{Reason: r, Detail: string(r)}
				m.loaded.Problems = append(m.loaded.Problems, config.Problem{Why: why})
			}
			m.logProblems()
			if time.Sleep(wait); len(log.lines) != lines {
				t.Fatalf("%s: the log has %d lines, want %d", what, len(log.lines), lines)
			}
		}
		load("a pool", time.Second, 0, config.NotAdvertised)
		load("then its advertisement", time.Minute, 0)
		load("a mistake beside a pool alone", time.Second, 1, config.NotAdvertised, config.InvalidAddress)
		load("both go on", time.Minute, 2, config.NotAdvertised, config.InvalidAddress)
		load("and are loaded again", time.Minute, 2, config.NotAdvertised, config.InvalidAddress)
	})
}
