// Package metrics names every metric of the roles, and writes the ones that are read off their state at each scrape.
//
// Those do not go through Prometheus's registry, which builds and sorts all series in memory before it sends the
// first: a speaker has four for each address.
package metrics

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// Type is a metric's type, as the text format spells it.
type Type string

// The types in use.
const (
	Gauge     Type = "gauge"
	Counter   Type = "counter"
	Histogram Type = "histogram"
)

// Metric describes one family of series.
type Metric struct {
	Name   string
	Type   Type
	Help   string
	Labels []string
}

// NewHistogram makes the histogram that the metric describes.
func (m *Metric) NewHistogram(buckets ...float64) prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{Name: m.Name, Help: m.Help, Buckets: buckets})
}

// Page is the answer to one scrape, in Prometheus's text format.
type Page struct {
	out  *bufio.Writer
	last *Metric
}

// NewPage starts a page.
func NewPage(w io.Writer) *Page { return &Page{out: bufio.NewWriterSize(w, 32<<10)} }

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Add writes one series, with a value for each of the metric's labels. A metric's series must follow each other.
func (p *Page) Add(m *Metric, value float64, labels ...string) {
	if m != p.last {
		p.last = m
		fmt.Fprintf(p.out, "# HELP %s %s\n# TYPE %s %s\n", m.Name, m.Help, m.Name, m.Type)
	}
	line := append(p.out.AvailableBuffer(), m.Name...)
	before := byte('{')
	for i, name := range m.Labels {
		line = append(append(append(line, before), name...), `="`...)
		line = append(append(line, labelEscapes.Replace(strings.ToValidUTF8(labels[i], "?"))...), '"')
		before = ','
	}
	if len(m.Labels) > 0 {
		line = append(line, '}')
	}
	line = strconv.AppendFloat(append(line, ' '), value, 'g', -1, 64)
	_, _ = p.out.Write(append(line, '\n')) // Flush has the error
}

// Flush ends the page, and returns the first error in writing it.
func (p *Page) Flush() error { return p.out.Flush() }

// Bool is the value of a gauge that says yes or no.
func Bool(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
