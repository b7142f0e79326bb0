package main

import (
	"slices"

	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
)

func (p *page) metrics() {
	p.paragraph("# Metrics")
	p.paragraph("Both roles also have Prometheus's usual `go_*` and `process_*`. See [Monitoring](monitoring.md).")
	for _, group := range metrics.Groups() {
		p.paragraph("## " + group.Title)
		shared := group.Metrics[0].Labels
		for _, m := range group.Metrics {
			if !slices.Equal(m.Labels, shared) {
				shared = nil
			}
		}
		if len(shared) > 0 {
			p.paragraph("Each has the labels " + code(shared...) + ".")
		}
		p.table("Name", "Type", "Meaning")
		for _, m := range group.Metrics {
			kind := string(m.Type)
			if len(m.Labels) > len(shared) {
				kind += ", by " + code(m.Labels...)
			}
			p.row(code(m.Name), kind, m.Help)
		}
	}
}
