package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

// recordName is the ConfigMap that exists while a migration is under way. It holds the values of the installation,
// which a second run could not work out again once MetalLB's workloads are gone.
const recordName = "fairlead-migration"

const ignoreExclude = "ignore-exclude-lb"

// carryOver copies into values the settings that decide which Services MetalLB serves, and from which nodes.
func carryOver(values *install.Values, s *inventory) error {
	defaults, err := install.Defaults()
	if err != nil {
		return err
	}
	for _, workload := range s.workloads() {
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
	pod.NodeSelector = spec.NodeSelector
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

// resume takes the values of an interrupted migration, and reports whether there was one.
func (m *Migration) resume(ctx context.Context) (bool, error) {
	record, err := m.cluster.get(ctx, configMapKind, m.install.Namespace, recordName)
	if record == nil {
		return false, err
	}
	text, _, _ := unstructured.NestedString(record.Object, "data", "values.json")
	var values install.Values
	if err := json.Unmarshal([]byte(text), &values); err != nil {
		return false, fmt.Errorf("%s is damaged (%w): delete it, and if MetalLB's pods are gone, apply the backup's "+
			"metallb.yaml", describe(record), err)
	}
	m.install.Values = values
	return true, nil
}

func (m *Migration) writeRecord(ctx context.Context) error {
	text, err := json.Marshal(m.install.Values)
	if err != nil {
		return err
	}
	record, err := newObject(configMapKind, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: recordName, Namespace: m.install.Namespace},
		Data:       map[string]string{"values.json": string(text)},
	})
	if err != nil {
		return err
	}
	return m.cluster.put(ctx, record)
}

func (m *Migration) removeRecord(ctx context.Context) error {
	record, err := m.cluster.get(ctx, configMapKind, m.install.Namespace, recordName)
	if record == nil {
		return err
	}
	return m.cluster.remove(ctx, record)
}
