package install

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/version"
	"github.com/fairlead-lb/fairlead/manifests"
)

// assumedKubeVersion has all that the chart can use. There is no cluster to ask, so older ones need a value set.
const assumedKubeVersion = "v1.30.0"

// scope is the part of what Helm gives a template that the chart uses.
type scope struct {
	Values       map[string]any
	Files        chartFiles
	Chart        struct{ AppVersion string }
	Capabilities struct{ KubeVersion struct{ Version string } }
	Release      struct {
		Name, Namespace, Service string
		IsUpgrade                bool
	}
}

type chartFiles struct{}

// Get returns a file of the chart.
func (chartFiles) Get(name string) (string, error) {
	text, err := manifests.Sources.ReadFile(path.Join("chart", name))
	return string(text), err
}

// renderer runs the chart's templates as Helm would, without linking Helm.
type renderer struct {
	templates *template.Template
	scope     scope
	// failure is the message of the chart's call of fail, which text/template would bury in a call stack.
	failure error
}

func (in *Install) newRenderer() (*renderer, error) {
	values, err := in.mergedValues()
	if err != nil {
		return nil, err
	}
	r := &renderer{}
	r.scope.Release.Namespace, r.scope.Chart.AppVersion = in.Namespace, version.ImageTag()
	r.scope.Capabilities.KubeVersion.Version = assumedKubeVersion
	if err := json.Unmarshal(values, &r.scope.Values); err != nil {
		return nil, err
	}
	r.templates, err = template.New("").Funcs(sprig.TxtFuncMap()).Funcs(r.helmFunctions()).Option("missingkey=zero").
		ParseFS(manifests.Sources, "chart/templates/*", "parts/*.yaml")
	return r, err
}

// helmFunctions are those that Helm adds to sprig's, as far as the chart uses them.
func (r *renderer) helmFunctions() template.FuncMap {
	return template.FuncMap{
		"include": r.include,
		"lookup":  func(...string) map[string]any { return nil },
		"fail": func(message string) (string, error) {
			r.failure = errors.New(message)
			return "", r.failure
		},
		"toYaml": func(value any) (string, error) {
			text, err := yaml.Marshal(value)
			return strings.TrimSuffix(string(text), "\n"), err
		},
		"fromYaml": func(text string) (value map[string]any, err error) {
			err = yaml.Unmarshal([]byte(text), &value)
			return value, err
		},
	}
}

func (r *renderer) include(name string, data any) (string, error) {
	var out strings.Builder
	if err := r.templates.ExecuteTemplate(&out, name, data); err != nil {
		return "", cmp.Or(r.failure, err)
	}
	return out.String(), nil
}

var separator = regexp.MustCompile(`(?m)^---$`)

// documents runs templates, and returns the YAML documents that they print, without separators or final newlines.
func (r *renderer) documents(names ...string) ([][]byte, error) {
	var documents [][]byte
	for _, name := range names {
		text, err := r.include(name, r.scope)
		if err != nil {
			return nil, err
		}
		for _, document := range separator.Split(text, -1) {
			if document = strings.TrimSpace(document); document != "" {
				documents = append(documents, []byte(document))
			}
		}
	}
	return documents, nil
}

// render returns what some templates print, with no final newline.
func (in *Install) render(names ...string) ([]byte, error) {
	r, err := in.newRenderer()
	if err != nil {
		return nil, err
	}
	documents, err := r.documents(names...)
	return join(documents), err
}

func join(documents [][]byte) []byte { return bytes.Join(documents, []byte("\n---\n")) }

// Render returns the whole manifest. Every object comes after those that it needs.
func (in *Install) Render() ([]byte, error) {
	r, err := in.newRenderer()
	if err != nil {
		return nil, err
	}
	names := []string{"namespace.yaml", "crds.yaml", "policy.yaml", "rbac.yaml", "config.yaml"}
	if in.replacesMetalLB {
		names = append(names, "replace-metallb.yaml")
	}
	names = append(names, "control-plane.yaml", "controller.yaml", "speaker.yaml",
		"monitors.yaml", "alerts.yaml", "dashboard.yaml")
	documents, err := r.documents(names...)
	return append(join(documents), '\n'), err
}

// StaticPod returns the pod that holds the API server's address, for a kubelet's folder, with no final newline.
func (in *Install) StaticPod() ([]byte, error) { return in.render("static-pod.yaml") }

// RBAC returns the admission policy, the ServiceAccounts, the roles and their bindings, with no final newline. A role
// comes before its binding.
func (in *Install) RBAC() ([]byte, error) { return in.render("policy.yaml", "rbac.yaml") }

// Warnings returns what helm install would say about values that have no effect, or a bad one, a line for each.
func (in *Install) Warnings() ([]byte, error) { return in.render("fairlead.warnings") }

// CRDs returns each CustomResourceDefinition as one YAML document with no separator and no final newline.
func CRDs() ([][]byte, error) {
	paths, err := fs.Glob(manifests.Sources, "crds/*.yaml")
	if err != nil {
		return nil, err
	}
	var documents [][]byte
	for _, path := range paths {
		text, err := manifests.Sources.ReadFile(path)
		if err != nil {
			return nil, err
		}
		documents = append(documents, bytes.TrimSpace(bytes.TrimPrefix(text, []byte("---\n"))))
	}
	return documents, nil
}
