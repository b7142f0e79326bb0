package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

// recordName is the ConfigMap that exists while a migration, or its undoing, is under way.
const recordName = "fairlead-migration"

// record is what a second run could not work out again once MetalLB's workloads are gone.
type record struct {
	values install.Values
	// backup is a path on the machine of the run that wrote the record.
	backup string
}

// readRecord returns nil unless a run was interrupted.
func (s *site) readRecord(ctx context.Context) (*record, error) {
	o, err := s.cluster.get(ctx, configMapKind, s.namespace, recordName)
	if o == nil {
		return nil, err
	}
	data, _, _ := unstructured.NestedStringMap(o.Object, "data")
	r := &record{backup: data["backup"]}
	if err := json.Unmarshal([]byte(data["values.json"]), &r.values); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): go back with fairlead migrate --undo, and start again",
			describe(o), err)
	}
	return r, nil
}

func (s *site) writeRecord(ctx context.Context, values install.Values, backup string) error {
	text, err := json.Marshal(values)
	if err != nil {
		return err
	}
	if backup, err = filepath.Abs(backup); err != nil {
		return err
	}
	o, err := newObject(configMapKind, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: recordName, Namespace: s.namespace},
		Data:       map[string]string{"values.json": string(text), "backup": backup},
	})
	if err != nil {
		return err
	}
	return s.cluster.replace(ctx, o)
}

func (s *site) removeRecord(ctx context.Context) error {
	o, err := s.cluster.get(ctx, configMapKind, s.namespace, recordName)
	if o == nil {
		return err
	}
	return s.cluster.remove(ctx, o)
}
