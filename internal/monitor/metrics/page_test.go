package metrics_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"pgregory.net/rapid"

	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
)

func TestPrometheusReadsBackWhatAPageSays(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		`"`, `\`, "\n", "} 1\n", ",", "#", "é", "\xff", "a", strings.Repeat("x", 1000),
	})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 1, 5).Draw(t, "label"), "")
		value := rapid.Float64Range(0, 1<<63).Draw(t, "value")
		var out bytes.Buffer
		page, count := metrics.NewPage(&out), 0
		for _, group := range metrics.Groups() {
			for _, m := range group.Metrics {
				if m.Type != metrics.Histogram {
					page.Add(m, value, text, text, text, text)
					count++
				}
			}
		}
		if err := page.Flush(); err != nil {
			t.Fatal(err)
		}
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(&out)
		if err != nil || len(families) != count {
			t.Fatalf("read %d of %d metrics: %v", len(families), count, err)
		}
		got := families[metrics.Announced.Name].GetMetric()[0]
		if got.GetGauge().GetValue() != value || got.GetLabel()[3].GetValue() != strings.ToValidUTF8(text, "?") {
			t.Fatalf("read %v", got)
		}
	})
}

func TestSeriesCostNoMemory(t *testing.T) {
	page := metrics.NewPage(io.Discard)
	add := func() { page.Add(metrics.Announced, 1, "shop/web", "layer2", "birch", "192.0.2.1") }
	if got := testing.AllocsPerRun(10000, add); got > 0 {
		t.Errorf("each series takes %v allocations", got)
	}
}
