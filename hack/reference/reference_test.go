package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestReferenceIsCurrent(t *testing.T) {
	t.Chdir("../..")
	t.Setenv("NODE_NAME", "birch")
	pages, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range pages {
		if read(t, filepath.Join(folder, name)) != want.String() {
			t.Errorf("%s is out of date: run make generate, or go run ./hack/reference", name)
		}
	}
	// Some of each, since a reader of the source that found nothing would also be current.
	for name, samples := range map[string][]string{
		"fields.md":      {"`serviceAllocation.priority`", "`peerPort` | integer, default 179"},
		"status.md":      {"`links[].mac`"},
		"annotations.md": {"`metallb.io/address-pool`", "`fairlead.io/config`"},
		"flags.md":       {"`--probe-interval DURATION`", "(default: `60ms`)", "`--ml-labels`"},
		"metrics.md":     {"`metallb_bgp_session_up`", "`bgppeer`", "by `pool`"},
	} {
		for _, sample := range samples {
			if !strings.Contains(pages[name].String(), sample) {
				t.Errorf("%s lacks %s", name, sample)
			}
		}
	}
}

func declaredReasons(constants []constant) (reasons []string) {
	for _, c := range constants {
		if c.kind == "reason.Reason" && c.value != "" {
			reasons = append(reasons, c.value)
		}
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}

func TestReasonsPageMatchesTheCode(t *testing.T) {
	t.Chdir("../..")
	constants, err := readConstants(os.DirFS("."), "api", "internal")
	if err != nil {
		t.Fatal(err)
	}
	const path = "docs/reference/reasons.md"
	text, declared := read(t, path), declaredReasons(constants)
	for _, name := range declared {
		if !strings.Contains(text, code(name)) {
			t.Errorf("%s lacks %s: add a row that says what it means", path, name)
		}
	}
	for _, cell := range regexp.MustCompile("(?m)^\\| `([^|]+)` \\|").FindAllStringSubmatch(text, -1) {
		for name := range strings.SplitSeq(cell[1], "`, `") {
			if !slices.Contains(declared, name) {
				t.Errorf("%s has %s, which is no constant of type reason.Reason", path, name)
			}
		}
	}
}

func TestConstantsAreFoundWhereverTheyAreDeclared(t *testing.T) {
	source := fstest.MapFS{
		"internal/a/a.go": {Data: []byte(`package a
			const PoolAnnotation = keys.PoolAnnotation
			const Full = reason.Reason("Full")
			const Gone reason.Reason = "Gone"`)},
		"internal/keys/keys.go": {Data: []byte(`package keys
			// PoolAnnotation names a pool.
			const PoolAnnotation = prefix + "pool"`)},
		"internal/keys/prefix.go":   {Data: []byte(`package keys; const prefix = "fairlead.io/"`)},
		"internal/reason/reason.go": {Data: []byte(`package reason; const Valid Reason = "Valid"`)},
	}
	constants, err := readConstants(source, "internal")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := declaredReasons(constants), []string{"Full", "Gone", "Valid"}; !slices.Equal(got, want) {
		t.Errorf("got the reasons %v, want %v", got, want)
	}
	var p page
	if err := p.annotations(constants); err != nil {
		t.Fatal(err)
	}
	if want := "---|\n| `fairlead.io/pool` | annotation | Names a pool. |\n"; !strings.HasSuffix(p.String(), want) {
		t.Errorf("got\n%s\nwant the one row\n%s", &p, want)
	}
}
