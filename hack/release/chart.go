package main

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/Masterminds/semver/v3"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/version"
	"github.com/fairlead-lb/fairlead/manifests"
)

// semanticVersion returns the version without its "v", and whether Helm and krew would accept it.
func (r *release) semanticVersion() (string, bool) {
	text, prefixed := strings.CutPrefix(r.version, "v")
	_, err := semver.StrictNewVersion(text)
	return text, prefixed && err == nil
}

// chart returns the packaged chart, whose default image is the release's. helm package would put the time in it.
func (r *release) chart() (file, error) {
	chartVersion, semantic := r.semanticVersion()
	if !semantic {
		chartVersion = "0.0.0"
	}
	var files []file
	err := fs.WalkDir(manifests.Sources, "chart", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := manifests.Sources.ReadFile(path)
		if err == nil && path == "chart/Chart.yaml" {
			content, err = r.chartMetadata(content, chartVersion)
		}
		content = bytes.ReplaceAll(content, []byte(version.LocalRepository), []byte(r.repository))
		files = append(files, file{"fairlead" + strings.TrimPrefix(path, "chart"), 0o644, content})
		return err
	})
	if err != nil {
		return file{}, err
	}
	var packed bytes.Buffer
	err = writeTarGz(&packed, files)
	return file{name: "fairlead-" + chartVersion + ".tgz", content: packed.Bytes()}, err
}

func (r *release) chartMetadata(text []byte, chartVersion string) ([]byte, error) {
	var metadata map[string]any
	if err := yaml.Unmarshal(text, &metadata); err != nil {
		return nil, err
	}
	metadata["version"], metadata["appVersion"] = chartVersion, version.Tag(r.version)
	if r.url != "" {
		metadata["home"], metadata["sources"] = r.url, []string{r.url}
	}
	return yaml.Marshal(metadata)
}

// pushChart has Helm push the chart to IMAGE/charts/fairlead, with the credentials that docker login stored.
func (r *release) pushChart(ctx context.Context) error {
	chart, err := r.chart()
	if err != nil {
		return err
	}
	if err := r.writeFile(chart); err != nil {
		return err
	}
	host, _, _ := strings.Cut(r.repository, "/")
	host, _, _ = strings.Cut(host, ":")
	plainHTTP := fmt.Sprint("--plain-http=", host == "localhost" || host == "127.0.0.1")
	destination := "oci://" + r.repository + "/charts"
	push := exec.CommandContext(ctx, "helm", "push", plainHTTP, filepath.Join(r.out, chart.name), destination)
	output, err := push.CombinedOutput()
	if err != nil {
		return fmt.Errorf("pushing the chart to %s: %w\n%s", destination, err, output)
	}
	_, err = r.log.Write(output)
	return err
}
