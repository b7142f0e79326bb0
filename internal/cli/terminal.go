package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// colour is the parameter of an SGR sequence.
type colour string

const (
	normal colour = ""
	bold   colour = "1"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

const clearScreen = "\x1b[H\x1b[2J"

// plain spells out whatever a terminal would act on rather than show: controls, line breaks, marks that reorder text,
// and bytes that are not UTF-8.
func plain(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// span is a piece of text in one colour.
type span struct {
	text   string
	colour colour
}

func uncoloured(texts ...string) []span {
	spans := make([]span, len(texts))
	for i, text := range texts {
		spans[i].text = text
	}
	return spans
}

// page collects a command's text. All of that goes through plain, so the only escapes are its own colours.
type page struct {
	text     strings.Builder
	coloured bool
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func newPage(w io.Writer) *page { return &page{coloured: isTerminal(w) && os.Getenv("NO_COLOR") == ""} }

func (p *page) line(spans ...span) {
	for _, s := range spans {
		if p.coloured && s.colour != normal && s.text != "" {
			fmt.Fprintf(&p.text, "\x1b[%sm%s\x1b[0m", s.colour, plain(s.text))
		} else {
			p.text.WriteString(plain(s.text))
		}
	}
	p.text.WriteByte('\n')
}

func (p *page) printf(format string, args ...any) { p.line(span{text: fmt.Sprintf(format, args...)}) }

// heading begins a section.
func (p *page) heading(format string, args ...any) {
	p.line()
	p.line(span{fmt.Sprintf(format, args...), bold})
}

// table lines up rows. text/tabwriter would count the colours as text.
func (p *page) table(indent string, rows [][]span) {
	var widths []int
	width := func(cell span) int { return utf8.RuneCountInString(plain(cell.text)) }
	for _, row := range rows {
		widths = append(widths, make([]int, max(0, len(row)-len(widths)))...)
		for i, cell := range row {
			widths[i] = max(widths[i], width(cell))
		}
	}
	for _, row := range rows {
		spans, gap := []span(nil), indent
		for i, cell := range row {
			if cell.text != "" {
				spans, gap = append(spans, span{text: gap}, cell), ""
			}
			gap += strings.Repeat(" ", widths[i]-width(cell)+2)
		}
		p.line(spans...)
	}
}

// titledTable is a section that is one table, under the names of its columns.
func (p *page) titledTable(columns string, rows [][]span) {
	var titles []span
	for title := range strings.FieldsSeq(columns) {
		titles = append(titles, span{title, bold})
	}
	p.line()
	p.table("", append([][]span{titles}, rows...))
}

func (p *page) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, p.text.String())
	return err
}
