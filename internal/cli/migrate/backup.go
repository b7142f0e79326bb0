package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// backUp writes three files into a directory that must be new, so that a second run cannot overwrite what the first
// saved. Only their owner can read them, because they hold BGP passwords.
func (m *Migration) backUp(dir string) error {
	s := m.inventory
	configuration, err := restorable(m.configuration)
	if err != nil {
		return err
	}
	// In an order that can be applied: what others need comes first, and the webhooks last.
	metalLB, err := restorable(slices.Concat(s.crds, s.leftovers, s.releases, s.workloads(), s.webhooks))
	if err != nil {
		return err
	}
	var addresses []byte
	for _, service := range slices.Sorted(maps.Keys(m.addresses)) {
		for _, address := range m.addresses[service] {
			addresses = fmt.Appendf(addresses, "%s %s\n", service, address)
		}
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return fmt.Errorf("%w: give --backup a directory that does not exist yet, inside one that does", err)
	}
	return errors.Join(
		writeDurably(filepath.Join(dir, "configuration.yaml"), configuration),
		writeDurably(filepath.Join(dir, "metallb.yaml"), metalLB),
		writeDurably(filepath.Join(dir, "addresses.txt"), addresses),
	)
}

// restorable returns objects as YAML without what the API server filled in, so that kubectl apply takes them back.
func restorable(objects []*object) ([]byte, error) {
	var documents [][]byte
	for i, live := range objects {
		if contains(objects[:i], live) {
			continue
		}
		o := live.DeepCopy()
		for _, path := range [][]string{
			{"status"}, {"spec", "clusterIP"}, {"spec", "clusterIPs"},
			{"metadata", "uid"}, {"metadata", "resourceVersion"}, {"metadata", "generation"},
			{"metadata", "creationTimestamp"}, {"metadata", "managedFields"}, {"metadata", "ownerReferences"},
			{"metadata", "annotations", corev1.LastAppliedConfigAnnotation},
		} {
			unstructured.RemoveNestedField(o.Object, path...)
		}
		clusterIP, _, _ := unstructured.NestedString(live.Object, "spec", "clusterIP")
		if clusterIP == corev1.ClusterIPNone {
			if err := unstructured.SetNestedField(o.Object, clusterIP, "spec", "clusterIP"); err != nil {
				return nil, err
			}
		}
		text, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, fmt.Errorf("saving %s: %w", describe(o), err)
		}
		documents = append(documents, text)
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

func writeDurably(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}
