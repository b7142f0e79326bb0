package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// drawn returns the lines of a frame with one table, of Services and their nodes.
func drawn(t *testing.T, s *screen, now time.Time, height int, rows ...[]span) string {
	t.Helper()
	var out strings.Builder
	s.w = &out
	err := s.draw(now, height, func(p *page) {
		p.titledTable("SERVICE NODE", rows)
		p.printf("Healthy.")
	})
	text, begins := strings.CutPrefix(out.String(), beginFrame)
	text, ends := strings.CutSuffix(text, endFrame)
	if err != nil || !begins || !ends {
		t.Fatalf("it drew %q: %v", out.String(), err)
	}
	return strings.Join(strings.Fields(strings.ReplaceAll(text, endLine, " |")), " ")
}

func TestScreenMarksWhatChangedForAWhile(t *testing.T) {
	s, start := &screen{}, time.Now()
	for _, step := range []struct {
		after time.Duration
		rows  [][]span
		want  string
	}{
		{0, [][]span{uncoloured("dns", "elm"), uncoloured("web", "elm"), uncoloured("", "elm")},
			"dns elm | web elm | elm"},
		{time.Second, [][]span{uncoloured("api", "elm"), uncoloured("web", "elm"), uncoloured("", "birch")},
			"* api elm | web elm | * birch"},
		{markTime, [][]span{uncoloured("api", "elm"), uncoloured("web", "birch"), uncoloured("", "birch")},
			"* api elm | * web birch | * birch"},
		{markTime + time.Second, [][]span{uncoloured("api", "elm"), uncoloured("web", "birch")},
			"api elm | * web birch"},
	} {
		got := drawn(t, s, start.Add(step.after), 24, step.rows...)
		if got != "| SERVICE NODE | "+step.want+" | Healthy." {
			t.Errorf("after %s: got %q, want the rows %q", step.after, got, step.want)
		}
	}
}

func TestSmallScreenKeepsChangesTroubleAndTheSummary(t *testing.T) {
	var rows [][]span
	for i := range 100 {
		rows = append(rows, uncoloured(fmt.Sprint("s", i), "elm"))
	}
	s, now := &screen{}, time.Now()
	rows[50][1].colour = red
	drawn(t, s, now, 7, rows...)
	rows[99][1].text = "birch"
	for height, want := range map[int]string{
		7: "| SERVICE NODE | s0 elm | s50 elm | * s99 birch | and 97 more | Healthy.",
		5: "| SERVICE NODE | * s99 birch | and 99 more | Healthy.",
		1: "Healthy.",
	} {
		if got := drawn(t, s, now, height, rows...); got != want {
			t.Errorf("on %d lines: got %q, want %q", height, got, want)
		}
	}
}
