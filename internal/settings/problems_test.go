package settings

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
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
		s := ForSpeaker(nil, slog.New(log))
		load := func(what string, wait time.Duration, lines int, reasons ...reason.Reason) {
			t.Helper()
			var problems []config.Problem
			for _, r := range reasons {
				why := reason.Why{Reason: r, Detail: string(r)}
				problems = append(problems, config.Problem{Why: why})
			}
			s.logProblems(problems)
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
