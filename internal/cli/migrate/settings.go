package migrate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/version"
)

const ignoreExclude = "ignore-exclude-lb"

// carryOver copies into values the settings of MetalLB's workloads that mean the same for Fairlead's.
func carryOver(values *install.Values, workloads []*object) error {
	defaults, err := install.Defaults()
	if err != nil {
		return err
	}
	for _, workload := range workloads {
		template, err := podTemplateOf(workload)
		if err != nil {
			return err
		}
		pod := &values.Controller
		if role(workload.GetLabels()) == "speaker" {
			// More tolerations than MetalLB had would bring in nodes that never announced.
			pod, values.Speaker.Tolerations = &values.Speaker, []corev1.Toleration{}
		} else if len(template.Spec.Tolerations) > 0 {
			pod.Tolerations = defaults.Controller.Tolerations
		}
		carryPlacement(pod, &template.Spec)
		carryMetadata(pod, workload, &template)
		carryResources(pod, role(workload.GetLabels()), &template.Spec)
		carryMetrics(&values.Metrics, defaults.Metrics, &template.Spec)
		for _, secret := range template.Spec.ImagePullSecrets {
			if !slices.Contains(values.ImagePullSecrets, secret) {
				values.ImagePullSecrets = append(values.ImagePullSecrets, secret)
			}
		}
		args := install.CommandLineOf(&template)
		values.LoadBalancerClass = cmp.Or(args.Value("lb-class"), values.LoadBalancerClass)
		if args.Enabled(ignoreExclude) && !install.CommandLine(pod.ExtraArgs).Enabled(ignoreExclude) {
			pod.ExtraArgs = append(pod.ExtraArgs, "--"+ignoreExclude)
		}
	}
	return nil
}

func podTemplateOf(workload *object) (template corev1.PodTemplateSpec, err error) {
	fields, _, _ := unstructured.NestedMap(workload.Object, "spec", "template")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &template); err != nil {
		return template, fmt.Errorf("reading %s: %w", describe(workload), err)
	}
	return template, nil
}

func carryPlacement(pod *install.Pod, spec *corev1.PodSpec) {
	pod.NodeSelector, pod.PriorityClassName = spec.NodeSelector, spec.PriorityClassName
	// Rules about other pods name MetalLB's labels, so only those about nodes still hold.
	if spec.Affinity != nil {
		pod.Affinity.NodeAffinity = spec.Affinity.NodeAffinity
	}
	for _, toleration := range spec.Tolerations {
		same := func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }
		if !slices.ContainsFunc(pod.Tolerations, same) {
			pod.Tolerations = append(pod.Tolerations, toleration)
		}
	}
}

// carryMetrics keeps the port that MetalLB was scraped on, and whether it was open. MetalLB names that port
// metricshttps if it, or a proxy beside it, asks for a token. The values are left unset where they are the defaults.
func carryMetrics(metrics *install.Metrics, defaults install.Metrics, spec *corev1.PodSpec) {
	ports := namedPorts(spec)
	if ports["metricshttps"] == 0 && ports["monitoring"] != 0 {
		metrics.Secure = new(false)
	}
	if port := cmp.Or(ports["metricshttps"], ports["monitoring"]); port != defaults.Port {
		metrics.Port = cmp.Or(port, metrics.Port)
	}
}

func namedPorts(spec *corev1.PodSpec) map[string]int32 {
	ports := map[string]int32{}
	for _, container := range spec.Containers {
		for _, port := range container.Ports {
			ports[port.Name] = port.ContainerPort
		}
	}
	return ports
}

// carryResources takes those of the role's own container, and not of FRR's beside it.
func carryResources(pod *install.Pod, name string, spec *corev1.PodSpec) {
	for _, container := range spec.Containers {
		if container.Name != name && len(spec.Containers) > 1 {
			continue
		}
		pod.Resources = corev1.ResourceRequirements{Limits: container.Resources.Limits}
		// Kubernetes takes a limit for the request that is missing. The chart's own request might exceed the limit.
		requests := corev1.ResourceList{}
		maps.Copy(requests, container.Resources.Limits)
		if maps.Copy(requests, container.Resources.Requests); len(requests) > 0 {
			pod.Resources.Requests = requests
		}
	}
}

func carryMetadata(pod *install.Pod, workload *object, template *corev1.PodTemplateSpec) {
	pod.Labels, pod.Annotations = usersOwn(workload.GetLabels()), usersOwn(workload.GetAnnotations())
	pod.PodLabels, pod.PodAnnotations = usersOwn(template.Labels), usersOwn(template.Annotations)
	// The chart gives the pods their workload's labels.
	maps.DeleteFunc(pod.PodLabels, func(key, value string) bool { return value != "" && pod.Labels[key] == value })
}

// usersOwn returns labels or annotations without those that describe MetalLB, or that the tool which installed it set.
func usersOwn(marks map[string]string) map[string]string {
	theirs := []string{
		"app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/version",
		"app.kubernetes.io/component", "app.kubernetes.io/managed-by", "helm.sh/", "kubectl.kubernetes.io/",
		"deployment.kubernetes.io/", "deprecated.daemonset.", "apparmor.security.beta.kubernetes.io/", "prometheus.io/",
	}
	for _, tool := range gitOpsTools {
		theirs = append(theirs, tool.mark)
	}
	own := maps.Clone(marks)
	maps.DeleteFunc(own, func(key, _ string) bool {
		return key == "app" || key == "component" ||
			slices.ContainsFunc(theirs, func(part string) bool { return strings.Contains(key, part) })
	})
	return own
}

// valuesFile returns values for later upgrades. It names a tag only if the chart's own would be another, since a tag
// holds every upgrade to that image.
func valuesFile(values install.Values) ([]byte, error) {
	header := "# What fairlead migrate carried over from MetalLB. Give this file to every upgrade, as --values.\n"
	if values.Image.Tag = cmp.Or(values.Image.Tag, version.ImageTag()); values.Image.Tag == version.Release {
		values.Image.Tag = ""
	}
	if values.Image.Tag != "" || values.Image.Digest != "" {
		header += "# It pins the image: to upgrade that, change or remove the tag and any digest.\n"
	}
	encoded, err := json.Marshal(values)
	return []byte(header + document.YAML(encoded) + "\n"), err
}
