package gitops

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/cli/shell"
)

// Cause says why something cannot be checked whole.
type Cause string

// The causes.
const (
	HelmChart    Cause = "HelmChart"
	Patched      Cause = "Patched"
	FluxVariable Cause = "FluxVariable"
	Encrypted    Cause = "Encrypted"
	Template     Cause = "Template"
	NotIncluded  Cause = "NotIncluded"
)

// wording has, for each cause, what is counted, in the singular and the plural, and how to check one of them.
var wording = map[Cause]struct{ one, many, advice, command string }{
	HelmChart: {"Helm chart", "Helm charts", "render it first", "helm template %s | fairlead validate -"},
	Patched: {"object that kustomize patches", "objects that kustomize patches",
		"render it first", "kubectl kustomize %s | fairlead validate -"},
	FluxVariable: {"object with a Flux variable", "objects with Flux variables",
		"export the variables and render it first", "flux envsubst < %s | fairlead validate -"},
	Encrypted: {"object encrypted by SOPS", "objects encrypted by SOPS",
		"decrypt it first", "sops decrypt %s | fairlead validate -"},
	Template: {"template", "templates", "render it first, with your own tool", "RENDER %s | fairlead validate -"},
	NotIncluded: {"file that no kustomization includes", "files that no kustomization includes",
		"name it", "fairlead validate %s"},
}

// Unchecked counts what was set aside for one cause.
type Unchecked struct {
	Cause Cause `json:"reason"`
	Count int   `json:"count"`
	// Command checks the first of them.
	Command string `json:"command"`
}

// String is as in "1 Helm chart; render it first: helm template lan | fairlead validate -".
func (u Unchecked) String() string {
	words := wording[u.Cause]
	if u.Count == 1 {
		return fmt.Sprintf("1 %s; %s: %s", words.one, words.advice, u.Command)
	}
	advice := strings.Replace(words.advice, " it", " each", 1)
	return fmt.Sprintf("%d %s; %s, as in: %s", u.Count, words.many, advice, u.Command)
}

// tally has what was set aside for each cause.
type tally map[Cause]*setAside

type setAside struct {
	places map[place]bool
	// firstPath is the file or directory to render in order to check the first.
	firstPath string
}

type place struct {
	file string
	line int
}

func (t tally) add(cause Cause, file string, line int, path string) {
	if t[cause] == nil {
		t[cause] = &setAside{map[place]bool{}, path}
	}
	t[cause].places[place{file, line}] = true
}

func (t tally) summary() []Unchecked {
	var all []Unchecked
	for _, cause := range slices.Sorted(maps.Keys(t)) {
		path := t[cause].firstPath
		if strings.HasPrefix(path, "-") {
			path = "./" + path // It would be taken for an option.
		}
		command := fmt.Sprintf(wording[cause].command, shell.Word(path))
		all = append(all, Unchecked{cause, len(t[cause].places), command})
	}
	return all
}
