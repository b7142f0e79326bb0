package migrate

import (
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

// carriedName is the ConfigMap from which the playbook takes the values that a migration carried over.
const carriedName = "fairlead-migrated-values"

// carriedValues returns that ConfigMap. It leaves the image out, since the playbook brings its own.
func carriedValues(in *install.Install) (*object, error) {
	// The values are read back as from the record of a migration, so that a resumed one stores the same text.
	var values install.Values
	recorded, err := json.Marshal(in.Values)
	if err := errors.Join(err, json.Unmarshal(recorded, &values)); err != nil {
		return nil, err
	}
	values.Image = install.Image{}
	text, err := yaml.Marshal(values)
	if err != nil {
		return nil, err
	}
	return newObject(configMapKind, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: carriedName, Namespace: in.Namespace, Labels: map[string]string{install.NameLabel: "fairlead"},
		},
		Data: map[string]string{ValuesFile: string(text)},
	})
}
