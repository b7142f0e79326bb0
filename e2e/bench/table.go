package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// bench is a scenario's settings, and its rows of the table.
type bench struct {
	lab.T
	settings
	rows []row
}

type row struct{ figure, runs, measured, goal string }

// fewer is the number of runs for a scenario that is about so many times slower than an outage.
func (b *bench) fewer(times int) int { return max(1, b.runs/times) }

// samples has the durations of each run: one, or one for each family with IPv4 first.
type samples [][]time.Duration

func (s *samples) add(run ...time.Duration) { *s = append(*s, run) }

// times adds a row with the median and the worst of the runs.
func (b *bench) times(figure, goal string, runs samples) {
	var medians, worsts []string
	for i := range runs[0] {
		var series []time.Duration
		for _, run := range runs {
			series = append(series, run[i])
		}
		slices.Sort(series)
		n := len(series)
		medians = append(medians, milliseconds((series[(n-1)/2]+series[n/2])/2))
		worsts = append(worsts, milliseconds(series[n-1]))
	}
	b.note(figure, goal, len(runs), "median %s ms, worst %s ms",
		strings.Join(medians, " / "), strings.Join(worsts, " / "))
}

func milliseconds(d time.Duration) string {
	return strconv.FormatInt(d.Round(time.Millisecond).Milliseconds(), 10)
}

// note adds a row with any other figure.
func (b *bench) note(figure, goal string, runs int, format string, args ...any) {
	b.rows = append(b.rows, row{figure, strconv.Itoa(runs), fmt.Sprintf(format, args...), goal})
}

// randomPhase sleeps, so that what comes next falls at a random point of any cycle that divides the period.
func randomPhase(period time.Duration) { time.Sleep(rand.N(period)) }

// printTable writes Markdown whose columns also line up in a terminal.
func printTable(w io.Writer, rows []row, took time.Duration) {
	rows = slices.Insert(rows, 0, row{"Figure", "Runs", "Measured (IPv4 / IPv6)", "Goal"},
		row{"---", "---", "---", "---"})
	var figure, measured, goal int
	for _, r := range rows {
		figure, measured, goal = max(figure, len(r.figure)), max(measured, len(r.measured)), max(goal, len(r.goal))
	}
	fmt.Fprintln(w)
	for _, r := range rows {
		fmt.Fprintf(w, "| %-*s | %4s | %-*s | %-*s |\n", figure, r.figure, r.runs, measured, r.measured, goal, r.goal)
	}
	fmt.Fprintf(w, "\nAn outage is the longest gap in a UDP echo sent through kube-proxy every %v.\n", lab.EchoInterval)
	fmt.Fprintf(w, "Unanswered time is the longest gap in the answers to ARP or NDP asked every %v.\n",
		lab.QuestionInterval)
	fmt.Fprintf(w, "Measured in %v on %d cores, %s/%s.\n",
		took.Round(time.Second), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
}
