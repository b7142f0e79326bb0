package migrate

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const helmReleaseAnnotation = "meta.helm.sh/release-name"

// maxReleaseSize bounds an unpacked Helm release. Its Secret holds at most 1 MiB, and gzip saves less than 99%.
const maxReleaseSize = 100 << 20

// findReleases finds Helm's records of MetalLB. While one exists, helm uninstall would delete the CRDs and with them
// all configuration, whatever the CRDs' own annotations say.
func (s *inventory) findReleases(ctx context.Context, c cluster, namespace string) (err error) {
	s.releases, err = findReleases(ctx, c, namespace, "metallb")
	return err
}

// findReleases returns the Secrets in which Helm records the releases of a chart.
func findReleases(ctx context.Context, c cluster, namespace, chart string) ([]*object, error) {
	secrets, err := c.list(ctx, secretKind, namespace, "owner=helm")
	return slices.DeleteFunc(secrets, func(secret *object) bool {
		encoded, _, _ := unstructured.NestedString(secret.Object, "data", "release")
		return chartName(encoded) != chart
	}), err
}

// chartName reads a release record, which is gzipped JSON in base64 twice over. It returns "" for anything else.
func chartName(encoded string) string {
	var reader io.Reader = bytes.NewBufferString(encoded)
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, base64.NewDecoder(base64.StdEncoding, reader)))
	if err != nil {
		return ""
	}
	var release struct {
		Chart struct{ Metadata struct{ Name string } }
	}
	if json.NewDecoder(io.LimitReader(reader, maxReleaseSize)).Decode(&release) != nil {
		return ""
	}
	return release.Chart.Metadata.Name
}
