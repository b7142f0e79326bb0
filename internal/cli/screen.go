package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sort"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	// The alternate screen leaves the user's scrollback as it was.
	enterScreen, leaveScreen = "\x1b[?1049h", "\x1b[?1049l"
	// A frame is drawn over the last one, which does not flicker as clearing does. Long lines are cut, not wrapped.
	beginFrame, endLine, endFrame = "\x1b[?7l\x1b[H", "\x1b[K", "\x1b[J\x1b[?7h"

	// markTime is how long a change stays marked: enough to look up from another window.
	markTime = 10 * time.Second
	// defaultHeight is for a terminal that does not tell its own.
	defaultHeight = 24
)

// screen draws pages in place on a terminal, and marks what changes in their tables.
type screen struct {
	w io.Writer
	// cells has the last frame's table cells. It is nil before the first, in which nothing counts as changed.
	cells map[cellPlace]cell
}

// cellPlace stays the same while other rows come and go.
type cellPlace struct {
	table string
	// A row is known by its first cell, and counted among the rows that share or continue it.
	name        string
	row, column int
}

type cell struct {
	text    string
	changed time.Time
}

// frame is one drawing of a page.
type frame struct {
	now           time.Time
	before, cells map[cellPlace]cell
	// maxRows is how many rows each table has room for.
	maxRows int
}

func terminalHeight(w io.Writer) int {
	if file, ok := w.(*os.File); ok {
		if _, height, err := term.GetSize(int(file.Fd())); err == nil && height > 0 {
			return height
		}
	}
	return defaultHeight
}

// draw shows the page that fill writes, with as many rows of its tables as fit.
func (s *screen) draw(now time.Time, height int, fill func(*page)) error {
	var f *frame
	render := func(maxRows int) []string {
		p := newPage(s.w)
		f = &frame{now: now, before: s.cells, cells: map[cellPlace]cell{}, maxRows: maxRows}
		p.frame = f
		fill(p)
		return strings.Split(strings.TrimSuffix(p.text.String(), "\n"), "\n")
	}
	lines := render(height)
	if len(lines) > height {
		lines = render(max(1, sort.Search(height, func(rows int) bool { return len(render(rows+1)) > height })))
	}
	if len(lines) > height {
		// The last line sums the page up.
		lines = append(lines[:height-1], lines[len(lines)-1])
	}
	if len(f.cells) > 0 {
		s.cells = f.cells
	}
	_, err := io.WriteString(s.w, beginFrame+strings.Join(lines, endLine+"\n")+endFrame)
	return err
}

// mark puts a column before a table's rows, with a star where a cell has lately changed, and shows that cell inverted.
func (f *frame) mark(table string, rows [][]span) [][]span {
	marked := make([][]span, len(rows))
	place := cellPlace{table: table}
	for i, row := range rows {
		if place.row++; row[0].text != "" && row[0].text != place.name {
			place.name, place.row = row[0].text, 0
		}
		marked[i] = append([]span{{text: " "}}, row...)
		for column, content := range row {
			place.column = column
			c, known := f.before[place]
			if f.before != nil && (!known || c.text != content.text) {
				c.changed = f.now
			}
			c.text = content.text
			f.cells[place] = c
			if f.now.Sub(c.changed) < markTime {
				marked[i][0], marked[i][column+1].colour = span{"*", bold}, inverted
			}
		}
	}
	return marked
}

// fit leaves out the rows that there is no room for, and counts them in a note. It keeps first those that have changed,
// and then those that show trouble.
func (f *frame) fit(rows [][]span) (kept [][]span, note string) {
	// The note takes a line too.
	if len(rows) <= f.maxRows+1 {
		return rows, ""
	}
	keep, room := make([]bool, len(rows)), f.maxRows
	for _, shade := range []colour{inverted, red, yellow, normal} {
		for i, row := range rows {
			if room > 0 && !keep[i] && slices.ContainsFunc(row, func(s span) bool { return s.colour == shade }) {
				keep[i], room = true, room-1
			}
		}
	}
	for i, row := range rows {
		if keep[i] {
			kept = append(kept, row)
		}
	}
	return kept, fmt.Sprintf("   and %d more", len(rows)-len(kept))
}
