package install

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/manifests"
)

// Values are those of the chart's values that Go code sets; chart/values.yaml describes them all. A zero field leaves
// the value as it is, so the YAML of a Values is a values file for Helm and for fairlead manifests. An empty list
// that is not nil replaces the default one.
type Values struct {
	Pool              []string                      `json:"pool,omitempty"`
	Config            string                        `json:"config,omitzero"`
	Image             Image                         `json:"image,omitzero"`
	ImagePullSecrets  []corev1.LocalObjectReference `json:"imagePullSecrets,omitzero"`
	LoadBalancerClass string                        `json:"loadBalancerClass,omitzero"`
	RBAC              RBAC                          `json:"rbac,omitzero"`
	Metrics           Metrics                       `json:"metrics,omitzero"`
	Controller        Pod                           `json:"controller,omitzero"`
	ControlPlane      ControlPlane                  `json:"controlPlane,omitzero"`
	Speaker           Pod                           `json:"speaker,omitzero"`
}

// RBAC holds values that say what the roles may do.
type RBAC struct {
	AdmissionPolicy *bool `json:"admissionPolicy,omitzero"`
}

// Metrics holds values that say how both roles serve metrics.
type Metrics struct {
	Secure *bool  `json:"secure,omitzero"`
	Port   int32  `json:"port,omitzero"`
	Job    string `json:"job,omitzero"`
}

// Pod holds values that both roles have.
type Pod struct {
	PriorityClassName string                      `json:"priorityClassName,omitzero"`
	ExtraArgs         []string                    `json:"extraArgs,omitempty"`
	Labels            map[string]string           `json:"labels,omitempty"`
	Annotations       map[string]string           `json:"annotations,omitempty"`
	PodLabels         map[string]string           `json:"podLabels,omitempty"`
	PodAnnotations    map[string]string           `json:"podAnnotations,omitempty"`
	Resources         corev1.ResourceRequirements `json:"resources,omitzero"`
	NodeSelector      map[string]string           `json:"nodeSelector,omitempty"`
	Affinity          corev1.Affinity             `json:"affinity,omitzero"`
	Tolerations       []corev1.Toleration         `json:"tolerations,omitzero"`
}

// Defaults returns the chart's own values.
func Defaults() (defaults Values, err error) {
	text, err := embeddedJSON("chart/values.yaml")
	if err != nil {
		return defaults, err
	}
	return defaults, json.Unmarshal(text, &defaults)
}

// AddValues takes in a values file of the chart. Later values win over earlier ones, and Install.Values over all.
func (in *Install) AddValues(file config.File) error {
	documents, faults := document.Read(file.Data)
	if len(faults) > 0 {
		return fmt.Errorf("%s:%d: %s", file.Name, faults[0].Line, faults[0].Why.Message())
	}
	for _, values := range documents {
		if values.Type != document.Map {
			return fmt.Errorf("%s:%d: values must be a mapping, as in logLevel: debug", file.Name, values.Line)
		}
		if err := in.overlay(values.JSON()); err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	return nil
}

var (
	// pathKey matches one key of a path such as commonLabels.example\.com/team.
	pathKey = regexp.MustCompile(`(\\\.|[^.])+`)
	// furtherAssignment matches the value of Helm's form a=1,b=2, which would otherwise be taken for text.
	furtherAssignment = regexp.MustCompile(`^[^\[{"']*,[\w.]+=`)
)

// Set takes in one value, written as PATH=YAML. A dot that is part of a key has a backslash before it.
func (in *Install) Set(assignment string) error {
	path, text, found := strings.Cut(assignment, "=")
	keys := pathKey.FindAllString(path, -1)
	if !found || len(keys) == 0 || furtherAssignment.MatchString(text) {
		return fmt.Errorf("%q is not one assignment: write it as in speaker.ignoreExcludeLB=true", assignment)
	}
	patch, err := yaml.YAMLToJSONStrict([]byte(cmp.Or(text, `""`)))
	if err != nil {
		return fmt.Errorf("%s: %q is not YAML (%w): put text in quotes", path, text, err)
	}
	for _, key := range slices.Backward(keys) {
		patch, err = json.Marshal(map[string]json.RawMessage{strings.ReplaceAll(key, `\.`, "."): patch})
		if err != nil {
			return err
		}
	}
	return in.overlay(patch)
}

// overlay merges values as Helm does, which is as a JSON merge patch: mappings merge, lists replace, and null removes.
func (in *Install) overlay(patch []byte) error {
	merged, err := jsonpatch.MergePatch(in.base, patch)
	if err != nil {
		return err
	}
	if err := checkSchema(merged); err != nil {
		return err
	}
	in.base = merged
	return nil
}

// mergedValues returns what the templates are given, as JSON.
func (in *Install) mergedValues() ([]byte, error) {
	own, err := json.Marshal(in.Values)
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(in.base, own)
}

var (
	// schemaPlaces matches the start of the validator's error, which names each schema from the root down.
	schemaPlaces = regexp.MustCompile(`^(?:validating (\S+): )+`)
	// patternMismatch matches its quotation of a regular expression, which would help no user.
	patternMismatch = regexp.MustCompile(`pattern: (".*") does not match regular expression .*`)
)

func checkSchema(values []byte) error {
	text, err := manifests.Sources.ReadFile("chart/values.schema.json")
	if err != nil {
		return err
	}
	var schema jsonschema.Schema
	var instance map[string]any
	if err := errors.Join(json.Unmarshal(text, &schema), json.Unmarshal(values, &instance)); err != nil {
		return err
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return err
	}
	if err = resolved.Validate(instance); err == nil {
		return nil
	}
	message := schemaPlaces.ReplaceAllString(err.Error(), "$1: ")
	message = patternMismatch.ReplaceAllString(message, "$1 is not of the right form")
	plain := strings.NewReplacer("/properties/", ".", "/additionalProperties", ".*", "/items", "[]", "root: ", "")
	return fmt.Errorf("%s; the chart's README lists the values", strings.TrimPrefix(plain.Replace(message), "."))
}

func embeddedJSON(path string) ([]byte, error) {
	text, err := manifests.Sources.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(text)
}
