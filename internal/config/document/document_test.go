package document_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// read sums up a text: each document's line and JSON, then each fault's line and message.
func read(text string) string {
	nodes, faults := document.Read([]byte(text))
	var parts []string
	for _, n := range nodes {
		parts = append(parts, fmt.Sprintf("%d %s", n.Line, n.JSON()))
	}
	for _, f := range faults {
		parts = append(parts, fmt.Sprintf("%d! %s", f.Line, f.Why.Message()))
	}
	return strings.Join(parts, " | ")
}

func TestHowAFileWasSavedMakesNoDifference(t *testing.T) {
	const text = "# caf\u00e9\na: |\n  x\n---\nb: \U0001F600\n"
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	saved := map[string]string{
		"CRLF": crlf, "CR": strings.ReplaceAll(text, "\n", "\r"), "BOM": "\ufeff" + crlf,
		"joined with cat": strings.Replace(text, "---", "\ufeff---", 1),
	}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		if err != nil {
			t.Fatal(err)
		}
		saved[fmt.Sprint("UTF-16 ", order)] = wide
	}
	for how, data := range saved {
		if got := read(data); got != "2 {\"a\":\"x\\n\"} | 5 {\"b\":\"\U0001F600\"}" {
			t.Errorf("%s: %s", how, got)
		}
	}
}

// Once the YAML parser reads every one of these, json.go can go.
func TestJSONThatTheYAMLParserGetsWrong(t *testing.T) {
	for _, c := range []struct{ writer, text, want string }{
		{"PHP", `{"a": "metallb.io\/v1beta1"}`, `1 {"a":"metallb.io/v1beta1"}`},
		{"Python", `{"a": "\ud83d\ude00"}`, "1 {\"a\":\"\U0001F600\"}"},
		{"jq .items[]", "{\"a\": 1}\n{\"a\": 2}\n", `1 {"a":1} | 2 {"a":2}`},
		{"the API server", "{\"password\":\"a\u0085b\"}", "1 {\"password\":\"a\u0085b\"}"},
	} {
		if got := read(c.text); got != c.want {
			t.Errorf("from %s: got %s, want %s", c.writer, got, c.want)
		}
		// After a --- the text is not JSON, and goes to the YAML parser.
		if read("--- "+c.text) == c.want {
			t.Errorf("from %s: the YAML parser now reads it too", c.writer)
		}
	}
}

func TestJSONIndentedWithTabsOrByKubectl(t *testing.T) {
	const text = "{\n\t\"items\": [\n\t\t{\n\t\t\t\"a\": \"\\u003c\"\n\t\t}\n\t],\n\t\"kind\": \"List\"\n}\n"
	for _, indent := range []string{"\t", "    "} {
		if got := read(strings.ReplaceAll(text, "\t", indent)); got != `3 {"a":"\u003c"}` {
			t.Errorf("indented with %q: got %s", indent, got)
		}
	}
}

func TestDocumentsAndLists(t *testing.T) {
	for text, want := range map[string]string{
		"---\n# none\n---\na: 1\n...\n--- # next\nb: 2\n---":          `4 {"a":1} | 7 {"b":2}`,
		"%YAML 1.1\n---\na: 1":                                        `3 {"a":1}`,
		"{\"a\": 1}\n---\n{b: 2}":                                     `1 {"a":1} | 3 {"b":2}`,
		"kind: List\nitems:\n- a: 1\n- kind: List\n  items: [{b: 2}]": `3 {"a":1} | 5 {"b":2}`,
		"apiVersion: v1\nkind: ServiceList\nitems: [{a: 1}]":          `3 {"a":1,"apiVersion":"v1","kind":"Service"}`,
		"kind: AllowList\nspec: 1":                                    `1 {"kind":"AllowList","spec":1}`,
	} {
		if got := read(text); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

// kubectl reads YAML with sigs.k8s.io/yaml.
func TestValuesMeanWhatTheyMeanToKubectl(t *testing.T) {
	for _, value := range []string{
		"yes", "No", "ON", "n", "'yes'", "!!str true", "~", "", "0x1f", "010", "1_000", "4.2e+09", "1.10", "10.77.0.1",
		"64601:59",
		"2001-02-03", "fd77::1", "!!binary aGk=", ">\n  a\n  b",
		"{a: &x {b: 1, c: 2}, d: {<<: *x, c: 3}, e: [*x], f: {<<: [*x, {g: 4}]}}",
	} {
		text := []byte("v: " + value)
		nodes, faults := document.Read(text)
		theirs, err := yaml.YAMLToJSON(text)
		if err != nil || len(faults) > 0 {
			t.Fatalf("%s: %v, %v", text, err, faults)
		}
		var got, want any
		if json.Unmarshal(nodes[0].JSON(), &got) != nil || json.Unmarshal(theirs, &want) != nil ||
			!reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %s, want %s", text, nodes[0].JSON(), theirs)
		}
	}
}

func TestAFaultNamesItsLineAndCauseAndSparesOtherDocuments(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\n---\nb: 1\n  c: 2\n---\nd: 1": `1 {"a":1} | 6 {"d":1} | 4! not valid YAML: mapping values`,
		"a:\n\tb: 1":                         "2! not valid YAML: the line is indented with a tab",
		"a: 1\nb:\u00a02\nc: 3":              "2! not valid YAML: the colon is followed by a no-break",
		"a: [1]\n\u00a0\u00a0- b\nc: 3":      "2! not valid YAML: the line is indented with no-break",
		"```yaml\na: 1\n```":                 "1! not valid YAML: the line is a Markdown code fence",
		"// note\n{\n\"a\": 1}":              "1! not valid YAML: the line is a comment in C's style",
		"a: 1\n{{- if .Values.b }}\nb: 2":    "2! not valid YAML: this looks like a template",
		"a: 1\nb: {{ range }}":               "2! a key is not plain text, as in a template",
		"a: 1\nb: *c":                        "2! not valid YAML: a value starts with *",
		"a: {<<: 1}":                         "1! << is given something other than a map",
		"kind: A\nspec: 1\nkind: B":          `3! duplicate key "kind": two objects run together`,
		"a: 1\n# caf\xe9":                    "2! the line has a byte that is not UTF-8",
		"a: 1\nb: \x1b[31m":                  "2! not valid YAML: the line has a control character; save the file",
		"a\x00:\x00 \x001\x00":               "1! not valid YAML: the line has a control character; save the file",
		"a: 1\r\n---\r\nb: [\r\n---\r\nc: 1": `1 {"a":1} | 5 {"c":1} | 3! not valid YAML`,
	} {
		if got := read(text); !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestTextPastALimitIsRefused(t *testing.T) {
	bomb := "a: &a [x, x, x, x, x, x, x, x, x]\n"
	for name := 'b'; name <= 'z'; name++ {
		bomb += fmt.Sprintf("%c: &%[1]c [%s]\n", name, strings.Repeat(fmt.Sprintf("*%c,", name-1), 9))
	}
	for name, c := range map[string]struct{ text, want string }{
		"size":         {strings.Repeat("#", document.MaxBytes+1), "limit of 16 MiB"},
		"values":       {"[" + strings.Repeat("1,", 1_000_001) + "]", "limit of 1000000"},
		"documents":    {strings.Repeat("--- a\n", 100_002), "limit of 100000"},
		"aliases":      {bomb, "aliases expand it"},
		"long aliases": {"- &a " + strings.Repeat("x", 10_000) + strings.Repeat("\n- *a", 100), "aliases expand it"},
		"cycle":        {"&a [*a]", "limit of 100 levels"},
		"YAML depth":   {strings.Repeat("[", 200) + strings.Repeat("]", 200), "limit of 100 levels"},
		"parser depth": {strings.Repeat("[", 100_000), "limit of 100 levels"},
		"JSON depth":   {strings.Repeat(`{"a":`, 100_000), "limit of 100 levels"},
	} {
		nodes, faults := document.Read([]byte(c.text))
		if len(nodes) > 0 || len(faults) != 1 || !strings.Contains(faults[0].Why.Detail, c.want) {
			t.Errorf("%s: %d documents, faults %v", name, len(nodes), faults)
		}
	}
	nodes, _ := document.Read([]byte("spec: [" + strings.Repeat("a,", 100_001) + "]"))
	faults := document.Decode(nodes[0], new(document.Object[[]string]))
	if len(faults) != 1 || faults[0].Why.Reason != document.TooLarge {
		t.Errorf("a long list gives %v", faults)
	}
}

func TestClosest(t *testing.T) {
	for word, want := range map[string]string{
		"AUTO_ASSIGN": "autoAssign", "adresses": "addresses", "addersses": "addresses", "address": "", "vlan": "",
		"vrf": "vrf", "ref": "", "": "",
	} {
		if got := document.Closest(word, []string{"autoAssign", "addresses", "vrf"}); got != want {
			t.Errorf("%q is closest to %q, want %q", word, got, want)
		}
	}
}

// Whatever is read can be decoded, and comes out as JSON.
func FuzzRead(f *testing.F) {
	f.Add([]byte("a: &x [1, yes, ~, 'b']\n---\nkind: List\nitems:\n- {<<: {c: 1.5}, d: !!binary aGk=}\n"))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Add([]byte(`{"a": [1e3, "\u0000", null]} {}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		nodes, faults := document.Read(data)
		for _, fault := range faults {
			if fault.Why.Detail == "" || fault.Why.Fix == "" {
				t.Errorf("a fault without its cause or its fix: %+v", fault)
			}
		}
		for _, n := range nodes {
			document.DecodeLoosely(n, new(document.Object[[]map[string]string]))
			if !json.Valid(n.JSON()) {
				t.Errorf("not JSON: %s", n.JSON())
			}
		}
	})
}
