package document

import (
	"regexp"
	"strconv"
	"strings"
)

// maxQuoted holds the longest IPv6 range, and keeps a message short whatever it is given.
const maxQuoted = 100

// A missing space or a wrong indent makes a password part of some other key or value.
var strayPassword = regexp.MustCompile(`(?is)(password\W?\s*[:=]).+`)

// Quote makes a user's text safe to show in a message: quoted, escaped, short and with no password in it.
func Quote(text string) string {
	if len(text) > maxQuoted {
		text = strings.ToValidUTF8(text[:maxQuoted], "") + "..."
	}
	return strconv.Quote(strayPassword.ReplaceAllString(text, "$1..."))
}

// Closest returns the candidate that a word is most likely a misspelling of, or "" if none is near.
func Closest(word string, candidates []string) string {
	if len(word) > maxQuoted {
		return ""
	}
	word = fold(word)
	// One slip in four letters, and at most three, keeps short words from matching everything.
	best, least := "", min(len(word)/4, 3)+1
	for _, candidate := range candidates {
		folded := fold(candidate)
		if max(len(folded)-len(word), len(word)-len(folded)) >= least {
			continue
		}
		if d := distance(word, folded); d < least {
			best, least = candidate, d
		}
	}
	return best
}

var wordBreaks = strings.NewReplacer("-", "", "_", "", " ", "", "\u00a0", "")

// fold makes auto-assign, auto_assign and autoAssign the same word.
func fold(word string) string { return wordBreaks.Replace(strings.ToLower(word)) }

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := previous[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(previous[j]+1, row[j-1]+1, change)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
