package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// The files of a backup that are read again.
const (
	// ValuesFile holds the chart's values with which an upgrade keeps what was carried over.
	ValuesFile   = "values.yaml"
	metalLBFile  = "metallb.yaml"
	snapshotFile = "snapshot.json"
)

// These are added to a backup when the nodes have observed MetalLB.
const (
	// announcementsFile says who answered for each address, and which routes were sent.
	announcementsFile = "announcements.txt"
	// observationFile has the nodes' own reports, for a run that goes on when MetalLB has stopped.
	observationFile = "observed.json"
)

// BackupPrefix begins the name of a backup that the user has not named.
const BackupPrefix = "fairlead-backup-"

// snapshot is MetalLB as a migration found it. Unlike metallb.yaml it says who owns each field, which Helm and kubectl
// need for their next upgrade of MetalLB.
type snapshot struct {
	// Cluster is the UID of the namespace kube-system.
	Cluster string `json:"cluster"`
	// Partial is true if an earlier run, whose backup was not at hand, may have deleted some objects.
	Partial bool `json:"partial,omitempty"`
	// Objects are in an order that can be applied: what others need comes first, and the webhooks last.
	Objects []*object `json:"objects"`
}

func (s *snapshot) workloads() []*object {
	return slices.DeleteFunc(slices.Clone(s.Objects), func(o *object) bool {
		return !slices.Contains(workloadKinds, o.GroupVersionKind())
	})
}

// takeSnapshot takes over that of an interrupted run if it can, since the cluster no longer has all of MetalLB.
func (m *Migration) takeSnapshot(ctx context.Context, earlier *record) (*snapshot, error) {
	id, err := m.cluster.identity(ctx)
	if err != nil {
		return nil, err
	}
	if earlier != nil && earlier.backup != "" {
		if saved, err := readSnapshot(earlier.backup, id); err == nil {
			return saved, nil
		}
	}
	s := m.inventory
	objects := slices.Concat(s.crds, s.leftovers, s.releases, s.workloads(), s.webhooks)
	return &snapshot{Cluster: id, Partial: earlier != nil, Objects: objects}, nil
}

// chooseBackup reads the backup in a directory. Given none, it takes the newest one of this cluster that is in the
// working directory.
func chooseBackup(dir, cluster string) (*snapshot, string, error) {
	if dir != "" {
		saved, err := readSnapshot(dir, cluster)
		return saved, dir, err
	}
	dirs, _ := filepath.Glob(BackupPrefix + "*") // The pattern is well-formed.
	for _, dir := range slices.Backward(dirs) {
		if saved, err := readSnapshot(dir, cluster); err == nil {
			return saved, dir, nil
		}
	}
	return nil, "", errors.New("this directory has no backup of this cluster's MetalLB: name one with --backup")
}

// readSnapshot reads a backup from which all of a cluster's MetalLB can be restored.
func readSnapshot(dir, cluster string) (*snapshot, error) {
	saved := &snapshot{}
	text, err := os.ReadFile(filepath.Join(dir, snapshotFile))
	if err == nil {
		err = json.Unmarshal(text, saved)
	} else if errors.Is(err, fs.ErrNotExist) {
		// Release 0.1.0 wrote no snapshot. Its second run found no controller.
		if text, err = os.ReadFile(filepath.Join(dir, metalLBFile)); err == nil {
			saved.Cluster = cluster
			saved.Objects, err = decodeObjects(text)
			saved.Partial = !slices.ContainsFunc(saved.workloads(), func(o *object) bool {
				return role(o.GetLabels()) == "controller"
			})
		}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the backup %q: %w: give --backup a directory that migrate wrote", dir, err)
	case saved.Cluster != cluster:
		return nil, fmt.Errorf("%q is the backup of another cluster: check --backup and the kubeconfig's context", dir)
	case saved.Partial || len(saved.workloads()) == 0:
		return nil, fmt.Errorf("%q was written when part of MetalLB had gone: give --backup the first run's", dir)
	}
	return saved, nil
}

// backUp writes into a directory that must be new, so that a second run cannot overwrite what the first saved. Only
// their owner can read the files, because they hold BGP passwords.
func (m *Migration) backUp(dir string) error {
	files, err := m.backupFiles()
	if err != nil {
		return finalError{err}
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return finalf("%w: give --backup a directory that does not exist yet, inside one that does", err)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := writeDurably(filepath.Join(dir, name), files[name]); err != nil {
			return finalError{err}
		}
	}
	return nil
}

func (m *Migration) backupFiles() (map[string][]byte, error) {
	var addresses []byte
	for _, service := range slices.Sorted(maps.Keys(m.addresses)) {
		for _, address := range m.addresses[service] {
			addresses = fmt.Appendf(addresses, "%s %s\n", service, address)
		}
	}
	// A backup has keys, and is often written inside a checkout.
	files := map[string][]byte{".gitignore": []byte("*\n"), "addresses.txt": addresses}
	var errs [4]error
	files["configuration.yaml"], errs[0] = restorable(m.configuration)
	files[metalLBFile], errs[1] = restorable(m.saved.Objects)
	files[snapshotFile], errs[2] = json.Marshal(m.saved)
	if m.replacing {
		files[ValuesFile], errs[3] = valuesFile(m.install.Values)
	}
	return files, errors.Join(errs[:]...)
}

// withoutServerFields returns a copy of an object that the API server would take as a new one.
func withoutServerFields(live *object) *object {
	o := live.DeepCopy()
	paths := [][]string{
		{"status"}, {"metadata", "uid"}, {"metadata", "resourceVersion"}, {"metadata", "generation"},
		{"metadata", "creationTimestamp"}, {"metadata", "ownerReferences"},
	}
	if clusterIP, _, _ := unstructured.NestedString(o.Object, "spec", "clusterIP"); clusterIP != corev1.ClusterIPNone {
		paths = append(paths, []string{"spec", "clusterIP"}, []string{"spec", "clusterIPs"})
	}
	for _, path := range paths {
		unstructured.RemoveNestedField(o.Object, path...)
	}
	return o
}

// restorable returns objects as YAML that kubectl apply takes back.
func restorable(objects []*object) ([]byte, error) {
	var documents [][]byte
	for i, live := range objects {
		if slices.ContainsFunc(objects[:i], func(o *object) bool {
			return describe(o) == describe(live) && o.GetNamespace() == live.GetNamespace()
		}) {
			continue
		}
		o := withoutServerFields(live)
		o.SetManagedFields(nil)
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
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
