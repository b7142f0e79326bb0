package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// colour is the parameter of an SGR sequence. All but normal have two digits, which page.table relies on.
type colour string

const (
	normal   colour = ""
	bold     colour = "01"
	inverted colour = "07"
	red      colour = "31"
	green    colour = "32"
	yellow   colour = "33"
)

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

func paint(text string, c colour) string { return "\x1b[" + string(c) + "m" + text + "\x1b[0m" }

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
	// frame is set if the page is drawn on a screen.
	frame *frame
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func newPage(w io.Writer) *page { return &page{coloured: isTerminal(w) && os.Getenv("NO_COLOR") == ""} }

func (p *page) line(spans ...span) {
	for _, s := range spans {
		if p.coloured && s.colour != normal && s.text != "" {
			p.text.WriteString(paint(plain(s.text), s.colour))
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

// table lines up rows. tabwriter counts escapes as text, so on a coloured page every cell gets equally many.
func (p *page) table(indent string, rows [][]span) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			text := plain(cell.text)
			if p.coloured {
				text = paint(text, cmp.Or(cell.colour, "00"))
			}
			fmt.Fprint(columns, text, "\t")
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush() // Writing to a strings.Builder cannot fail.
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(&p.text, strings.TrimRight(indent+line, " \n"))
	}
}

// titledTable is a section that is one table, under the names of its columns.
func (p *page) titledTable(columns string, rows [][]span) {
	var titles []span
	for title := range strings.FieldsSeq(columns) {
		titles = append(titles, span{title, bold})
	}
	var note string
	if p.frame != nil {
		titles = append([]span{{}}, titles...)
		rows, note = p.frame.fit(p.frame.mark(columns, rows))
	}
	p.line()
	p.table("", append([][]span{titles}, rows...))
	if note != "" {
		p.printf("%s", note)
	}
}

func (p *page) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, p.text.String())
	return err
}
