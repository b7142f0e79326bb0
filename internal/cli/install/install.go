// Package install renders Fairlead's manifests from the Helm chart's templates, so that the chart, the committed
// files, fairlead manifests and fairlead migrate cannot disagree.
package install

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/version"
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
	// Values win over the defaults, and over what AddValues and Set have taken in.
	Values Values
	// base is the chart's values.yaml as JSON, with what AddValues and Set have taken in.
	base []byte
	// replacesMetalLB adds the objects of parts/replace-metallb.yaml.
	replacesMetalLB bool
}

// New returns the default installation, with the image that goes with this binary.
func New() (*Install, error) {
	defaults, err := embeddedJSON("chart/values.yaml")
	if err != nil {
		return nil, err
	}
	in := &Install{Namespace: config.DefaultNamespace, base: defaults}
	return in, in.Set("image.repository=" + strconv.Quote(version.ImageRepository()))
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
	values, err := embeddedJSON("parts/replace-metallb-values.yaml")
	if err != nil {
		return err
	}
	return in.overlay(values)
}

// Image returns the image that both roles will run.
func (in *Install) Image() Image {
	values := struct{ Image Image }{}
	if merged, err := in.mergedValues(); err == nil {
		_ = json.Unmarshal(merged, &values) // The schema has checked the types.
	}
	values.Image.Tag = cmp.Or(values.Image.Tag, version.ImageTag())
	return values.Image
}
