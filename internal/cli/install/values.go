package install

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/manifests"
)

// Values are the chart's values, which chart/values.yaml describes.
type Values struct {
	Pool              []string                      `json:"pool"`
	Config            string                        `json:"config"`
	Image             Image                         `json:"image"`
	ImagePullSecrets  []corev1.LocalObjectReference `json:"imagePullSecrets"`
	LoadBalancerClass string                        `json:"loadBalancerClass"`
	LogLevel          string                        `json:"logLevel"`
	Metrics           Metrics                       `json:"metrics"`
	Controller        Controller                    `json:"controller"`
	Speaker           Pod                           `json:"speaker"`
}

// Metrics holds the values that say how both roles serve metrics.
type Metrics struct {
	Port       int    `json:"port"`
	Secure     bool   `json:"secure"`
	CertSecret string `json:"certSecret"`
	// PodMonitor is only for Helm to render.
	PodMonitor json.RawMessage `json:"podMonitor"`
}

// Pod holds the values that both roles have.
type Pod struct {
	PriorityClassName string                      `json:"priorityClassName"`
	ExtraArgs         []string                    `json:"extraArgs"`
	Resources         corev1.ResourceRequirements `json:"resources"`
	NodeSelector      map[string]string           `json:"nodeSelector"`
	Affinity          corev1.Affinity             `json:"affinity"`
	Tolerations       []corev1.Toleration         `json:"tolerations"`
}

// Controller holds the values of the controller's Deployment.
type Controller struct {
	Pod
	Replicas                      int             `json:"replicas"`
	Strategy                      json.RawMessage `json:"strategy"`
	RevisionHistoryLimit          int             `json:"revisionHistoryLimit"`
	TerminationGracePeriodSeconds int             `json:"terminationGracePeriodSeconds"`
}

// overlay sets the values that an embedded file names, and leaves the rest.
func (v *Values) overlay(path string) error {
	text, err := manifests.Sources.ReadFile(path)
	if err != nil {
		return err
	}
	if err := yaml.UnmarshalStrict(text, v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
