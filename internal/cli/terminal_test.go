package cli

import (
	"encoding/json"
	"errors"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/config"
)

func TestNoTextActsOnTheTerminal(t *testing.T) {
	const text = "a\x1b[2J\u009b\a\r\b\x7f\u202e\U000e0001é█"
	var failure, encoded strings.Builder
	printError(&failure, errors.New(text+"\x9b"))
	p := &page{}
	p.table("", [][]span{uncoloured(text + "\n\x9b")})
	if err := printJSON(&encoded, text); err != nil {
		t.Fatal(err)
	}
	const spelt = `a\x1b[2J\u009b\a\r\b\x7f\u202e\U000e0001é█`
	for got, want := range map[string]string{
		failure.String(): "fairlead: " + spelt + `\x9b`,
		p.text.String():  spelt + `\n\x9b`,
		encoded.String(): `"a\u001b[2J\u009b\u0007\r\b\u007f\u202e\udb40\udc01é█"`,
	} {
		if got != want+"\n" {
			t.Errorf("got %q, want %s", got, want)
		}
	}
	var decoded string
	if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || decoded != text {
		t.Errorf("the JSON reads back as %q: %v", decoded, err)
	}
}

func TestColourLeavesColumnsInLine(t *testing.T) {
	escapes := regexp.MustCompile(`\x1b\[\d+m| +(\x1b\[\d+m)*(?m:$)`)
	for _, coloured := range []bool{false, true} {
		p := &page{coloured: coloured}
		p.table(" ", [][]span{{{"é", red}, {"b", bold}, {}}, uncoloured("long", "", "c")})
		if got := escapes.ReplaceAllString(p.text.String(), ""); got != " é     b\n long     c\n" {
			t.Errorf("got %q", got)
		}
		if strings.Contains(p.text.String(), "\x1b[31mé\x1b[0m") != coloured {
			t.Errorf("coloured is %t, and the text is %q", coloured, &p.text)
		}
	}
}

func TestBarIsEmptyOrFullOnlyIfThePoolIs(t *testing.T) {
	for usage, want := range map[diagnose.Usage]span{
		{Available: 10}: {"░░░░░░░░░░ 0 of 10", green},
		{Assigned: 1, Available: math.MaxInt64 - 1}: {"█░░░░░░░░░ 1 of over a billion", green},
		{Assigned: 99, Available: 1}:                {"█████████░ 99 of 100", yellow},
		{Assigned: 3}:                               {"██████████ 3 of 3", red},
		{}:                                          {"██████████ 0 of 0", red},
	} {
		if got := bar(usage); got != want {
			t.Errorf("%+v: got %v, want %v", usage, got, want)
		}
	}
}

func TestOneCauseOfThousandsOfServicesTakesAFewLines(t *testing.T) {
	findings := make([]diagnose.Finding, 10_000)
	for i := range findings {
		findings[i] = diagnose.Finding{
			Severity: config.Error, Object: "Service/a/b",
			Note: diagnose.Note{Reason: "NoPool", Message: "no pool", Fix: "make one"},
		}
	}
	p := &page{}
	p.findings(findings)
	want := "\nerror: NoPool\n" + strings.Repeat("  Service/a/b: no pool\n", 5) +
		"  fix: make one\n  and 9995 more, which -o json lists\n"
	if got := p.text.String(); got != want {
		t.Errorf("got:\n%.500s", got)
	}
}
