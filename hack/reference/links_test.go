package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock    = regexp.MustCompile("(?s)```.*?```")
	heading      = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation  = regexp.MustCompile(`[^\pL\pN _-]`)
	relativeLink = regexp.MustCompile(`\]\(([^):]+)\)`)
	docsPath     = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
)

// prose returns a page without its code blocks, whose comments look like headings.
func prose(t *testing.T, path string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(read(t, path), "")
}

// checkTarget fails unless a file exists and, given an anchor, has a heading from which GitHub derives it.
func checkTarget(t *testing.T, from, path, anchor string) {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		t.Errorf("%s names %s, which does not exist", from, path)
		return
	}
	hasAnchor := func(match []string) bool {
		return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
	}
	if anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(prose(t, path), -1), hasAnchor) {
		t.Errorf("%s names %s#%s, but that page has no such heading", from, path, anchor)
	}
}

func TestLinksAndNamedPagesExist(t *testing.T) {
	t.Chdir("../..")
	var links, named int
	err := filepath.WalkDir(".", func(from string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "testdata"}, entry.Name()):
			return filepath.SkipDir
		case strings.HasSuffix(from, ".md"):
			for _, match := range relativeLink.FindAllStringSubmatch(prose(t, from), -1) {
				path, anchor, _ := strings.Cut(match[1], "#")
				if path == "" {
					path = entry.Name()
				}
				checkTarget(t, from, filepath.Join(filepath.Dir(from), path), anchor)
				links++
			}
		case entry.Type().IsRegular():
			for _, match := range docsPath.FindAllString(read(t, from), -1) {
				path, anchor, _ := strings.Cut(match, "#")
				checkTarget(t, from, path, anchor)
				named++
			}
		}
		return nil
	})
	if err != nil || links == 0 || named == 0 {
		t.Fatalf("found %d links and %d named pages: %v", links, named, err)
	}
}
