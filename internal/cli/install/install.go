// Package install renders Fairlead's manifests from the Helm chart's templates, so that the chart, the committed
// files, fairlead manifests and fairlead migrate cannot disagree.
package install

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"reflect"
	"strconv"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/version"
	"github.com/fairlead-lb/fairlead/manifests"
)

const (
	// NameLabel is "fairlead" on every object of an installation.
	NameLabel = "app.kubernetes.io/name"
	// Selector picks the objects of an installation.
	Selector = NameLabel + "=fairlead"
)

// Install is one installation of Fairlead.
type Install struct {
	Namespace string
	Values    Values
	// replacesMetalLB adds the objects of parts/replace-metallb.yaml.
	replacesMetalLB bool
}

// New returns the default installation, with the image that goes with this binary.
func New() (*Install, error) {
	in := &Install{Namespace: config.DefaultNamespace}
	if err := in.Values.overlay("chart/values.yaml"); err != nil {
		return nil, err
	}
	in.Values.Image.Tag = version.ImageTag()
	return in, nil
}

// CheckNamespace refuses a name that no namespace can have.
func CheckNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is no namespace name: use up to 63 lower-case letters, digits and inner dashes", name)
	}
	return nil
}

// SetNamespace moves the installation to another namespace.
func (in *Install) SetNamespace(name string) error {
	if err := CheckNamespace(name); err != nil {
		return err
	}
	in.Namespace = name
	return nil
}

// ReplaceMetalLB makes the installation fit for an apply over MetalLB's manifest, and for k3s-ansible's waits.
func (in *Install) ReplaceMetalLB() error {
	in.replacesMetalLB = true
	return in.Values.overlay("parts/replace-metallb-values.yaml")
}

// Render returns the whole manifest. Every object comes after those that it needs.
func (in *Install) Render() ([]byte, error) {
	namespace, err := in.render("parts/namespace.yaml")
	if err != nil {
		return nil, err
	}
	crds, err := CRDs()
	if err != nil {
		return nil, err
	}
	documents := append([][]byte{namespace}, crds...)
	paths := []string{"chart/templates/rbac.yaml", "chart/templates/config.yaml"}
	if in.replacesMetalLB {
		paths = append(paths, "parts/replace-metallb.yaml")
	}
	for _, path := range append(paths, "chart/templates/controller.yaml", "chart/templates/speaker.yaml") {
		text, err := in.render(path)
		if err != nil {
			return nil, err
		}
		if len(text) > 0 {
			documents = append(documents, text)
		}
	}
	return append(bytes.Join(documents, []byte("\n---\n")), '\n'), nil
}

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

func (in *Install) render(path string) ([]byte, error) {
	parsed, err := template.New("").Funcs(helmFunctions()).Option("missingkey=error").ParseFS(manifests.Sources, path)
	if err != nil {
		return nil, err
	}
	// Templates name values as Helm does, by their JSON keys.
	encoded, err := json.Marshal(in.Values)
	if err != nil {
		return nil, err
	}
	var scope struct {
		Values  map[string]any
		Chart   struct{ AppVersion string }
		Release struct {
			Namespace, Service string
			IsUpgrade          bool
		}
	}
	if err := json.Unmarshal(encoded, &scope.Values); err != nil {
		return nil, err
	}
	scope.Release.Namespace = in.Namespace
	var out bytes.Buffer
	if err := parsed.ExecuteTemplate(&out, path[strings.LastIndexByte(path, '/')+1:], scope); err != nil {
		return nil, err
	}
	return bytes.TrimSpace(out.Bytes()), nil
}

// helmFunctions are the few of Helm's template functions that the chart uses.
func helmFunctions() template.FuncMap {
	return template.FuncMap{
		"quote":  strconv.Quote,
		"list":   func(items ...string) []string { return items },
		"kindIs": func(kind string, value any) bool { return reflect.ValueOf(value).Kind().String() == kind },
		"nindent": func(width int, text string) string {
			return strings.ReplaceAll("\n"+text, "\n", "\n"+strings.Repeat(" ", width))
		},
		"toYaml": func(value any) (string, error) {
			text, err := yaml.Marshal(value)
			return strings.TrimSuffix(string(text), "\n"), err
		},
	}
}
