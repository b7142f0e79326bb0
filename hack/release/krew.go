package main

import (
	"crypto/sha256"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// krewPlugin is the manifest by which krew installs the command line as kubectl fairlead.
type krewPlugin struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     krewSpec          `json:"spec"`
}

type krewSpec struct {
	Version          string         `json:"version"`
	Homepage         string         `json:"homepage"`
	ShortDescription string         `json:"shortDescription"`
	Description      string         `json:"description"`
	Platforms        []krewPlatform `json:"platforms"`
}

type krewPlatform struct {
	Selector metav1.LabelSelector `json:"selector"`
	URI      string               `json:"uri"`
	SHA256   string               `json:"sha256"`
	Bin      string               `json:"bin"`
}

// krewManifest names the archives by the addresses that they get in a GitHub release.
func (r *release) krewManifest(archives []archive) (file, error) {
	plugin := krewPlugin{
		TypeMeta: metav1.TypeMeta{APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin"},
		Metadata: metav1.ObjectMeta{Name: "fairlead"},
		Spec: krewSpec{
			Version: r.version, Homepage: r.url,
			ShortDescription: "Install and diagnose the Fairlead load balancer",
			Description:      "Installs Fairlead, replaces MetalLB with it, and says why a Service is not served.",
		},
	}
	for _, a := range archives {
		system, arch, _ := a.platform.parts()
		plugin.Spec.Platforms = append(plugin.Spec.Platforms, krewPlatform{
			Selector: metav1.LabelSelector{MatchLabels: map[string]string{"os": system, "arch": arch}},
			URI:      r.url + "/releases/download/" + r.version + "/" + a.name,
			SHA256:   fmt.Sprintf("%x", sha256.Sum256(a.content)),
			Bin:      a.program,
		})
	}
	text, err := yaml.Marshal(plugin)
	return file{name: "krew-fairlead.yaml", content: text}, err
}
