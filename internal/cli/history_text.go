package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/history"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// timelineWidth leaves room on 80 columns for a Service's name and its totals.
	timelineWidth = 40
	// timelineMarks are in the order in which they cover each other: nothing, a move, a new address, an outage.
	timelineMarks  = "─●◆█"
	timelineLegend = "█ outage  ◆ change of address  ● move"
)

// history ends with the timelines, which a long list would otherwise scroll away.
func (p *page) history(h diagnose.History) {
	if len(h.Entries) == 0 {
		p.printf("No move, outage or change of address has been recorded in that time.")
		return
	}
	p.line(span{"History since " + localTime(h.From), bold})
	p.entries(h.Entries)

	byService, dark := map[view.Key][]history.Entry{}, history.DarkSeconds(h.Entries)
	for _, e := range h.Entries {
		byService[e.Key()] = append(byService[e.Key()], e)
	}
	axis := fmt.Sprintf("%-*s%s", timelineWidth-len("now"), localTime(h.From), "now")
	rows := [][]span{{{"SERVICE", bold}, {axis, bold}, {"DARK", bold}, {"MOVES", bold}}}
	for _, key := range slices.SortedFunc(maps.Keys(byService), view.Key.Compare) {
		moves, shade := 0, green
		for _, e := range byService[key] {
			switch e.Kind {
			case history.Move:
				moves++
			case history.Outage:
				shade = red
			}
		}
		rows = append(rows, []span{
			{text: key.String()}, {timeline(byService[key], h.From, h.To), shade},
			{text: darkTime(dark[key])}, {text: strconv.Itoa(moves)},
		})
	}
	p.line()
	p.table("", rows)
	p.line()
	p.printf("%s", timelineLegend)
}

// timeline gives every entry at least one place, however short it was, and even if its writer's clock was ahead.
func timeline(entries []history.Entry, from, to time.Time) string {
	place := func(t time.Time) int {
		share := t.Sub(from).Seconds() / max(to.Sub(from), time.Second).Seconds()
		return int(min(max(share*timelineWidth, 0), timelineWidth-1))
	}
	levels := map[string]int{history.Move: 1, history.AddressChange: 2, history.Outage: 3}
	var places [timelineWidth]int
	for _, e := range entries {
		for i := place(e.Time); i <= place(e.End()); i++ {
			places[i] = max(places[i], levels[e.Kind])
		}
	}
	marks, line := []rune(timelineMarks), make([]rune, timelineWidth)
	for i, level := range places {
		line[i] = marks[level]
	}
	return string(line)
}

// entries is the table of a history, or nothing if that is empty. Each message has a line of its own, but on a screen,
// where lines are scarce and long ones are cut.
func (p *page) entries(entries []history.Entry) {
	if len(entries) == 0 {
		return
	}
	var rows [][]span
	for _, e := range entries {
		dark := span{text: darkTime(e.DarkSeconds)}
		if e.Ongoing {
			dark = span{"still", red}
		}
		row := []span{{text: localTime(e.Time)}, {text: e.Service}, dark, eventOf(e), {text: e.Reason}}
		if p.frame != nil {
			row = append(row, span{text: e.Message})
		}
		rows = append(rows, row)
	}
	const columns = "TIME SERVICE DARK EVENT REASON"
	if p.frame != nil {
		p.titledTable(columns+" MESSAGE", rows)
		return
	}
	table := &page{coloured: p.coloured}
	table.titledTable(columns, rows)
	lines := slices.Collect(strings.Lines(table.text.String()))
	heading := len(lines) - len(entries)
	p.text.WriteString(strings.Join(lines[:heading], ""))
	for i, e := range entries {
		if p.text.WriteString(lines[heading+i]); e.Message != "" {
			p.printf("    %s", strings.TrimPrefix(strings.Join(e.Addresses, ", ")+": "+e.Message, ": "))
		}
	}
}

func eventOf(e history.Entry) span {
	switch e.Kind {
	case history.Move:
		return span{text: fmt.Sprintf("moved from %s to %s", orDash(e.From), e.To)}
	case history.AddressChange:
		return span{fmt.Sprintf("changed from %s to %s", cmp.Or(e.From, "none"), cmp.Or(e.To, "none")), yellow}
	}
	return span{strings.ToLower(e.Kind), red}
}

// darkTime is exact enough to tell a failover from a timeout.
func darkTime(seconds float64) string {
	switch d := time.Duration(seconds * float64(time.Second)); {
	case d == 0:
		return "-"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(time.Second / 10).String()
	default:
		return d.Round(time.Second).String()
	}
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }
