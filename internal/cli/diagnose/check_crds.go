package diagnose

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/kube"
)

var crdsResource = schema.GroupVersionResource{
	Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
}

// crd is the little of a CustomResourceDefinition that is compared.
type crd struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Conversion struct{ Strategy string }
		Versions   []crdVersion
	} `json:"spec"`
}

type crdVersion struct {
	Name         string
	Served       bool
	Subresources struct{ Status *struct{} }
	Schema       struct{ OpenAPIV3Schema crdSchema }
}

type crdSchema struct {
	Properties map[string]crdSchema
	Items      *crdSchema
	Open       bool `json:"x-kubernetes-preserve-unknown-fields"`
}

// applyCRDs replaces the CRDs, and leaves the image and the flags as they are.
const applyCRDs = "fairlead manifests --crds | kubectl apply --server-side --force-conflicts -f -"

// unreadFindings says why the snapshot is not complete.
func (s *Snapshot) unreadFindings() []Finding {
	if apierrors.IsNotFound(s.Unread[kube.Speakers.GroupResource().String()]) && len(s.installs) == 0 {
		return []Finding{{config.Error, "Namespace/" + s.Namespace, Note{
			NotInstalled, "Fairlead is not installed in this cluster",
			"check kubectl config current-context; then fairlead manifests | kubectl apply -f -, " +
				"or fairlead migrate if MetalLB runs here",
		}}}
	}
	var findings []Finding
	for _, resource := range slices.Sorted(maps.Keys(s.Unread)) {
		switch err := s.Unread[resource]; {
		case apierrors.IsNotFound(err):
			findings = append(findings, Finding{config.Error, "CustomResourceDefinition/" + resource, Note{
				MissingCRD, "the cluster does not serve " + resource + ", and a role that starts waits for it",
				applyCRDs,
			}})
		case apierrors.IsForbidden(err):
			findings = append(findings, Finding{config.Error, resource, Note{
				CannotRead, "you may not list " + resource + ", which the verdicts depend on",
				"use a --context that may, such as an administrator's",
			}})
		default:
			findings = append(findings, Finding{config.Error, resource, Note{
				CannotRead, fmt.Sprintf("%s cannot be listed: %v", resource, err),
				"fix what the error names; fairlead doctor finds a conversion webhook that MetalLB left",
			}})
		}
	}
	slices.SortStableFunc(findings, bySeverityAndReason)
	return findings
}

func (s *Snapshot) checkCRDs(ctx context.Context) ([]Finding, error) {
	documents, err := install.CRDs()
	if err != nil {
		return nil, err
	}
	var findings []Finding
	for _, text := range documents {
		var shipped crd
		if err := yaml.Unmarshal(text, &shipped); err != nil {
			return findings, err
		}
		name := shipped.Metadata.Name
		object := "CustomResourceDefinition/" + name
		switch stored, err := s.getCRD(ctx, name); {
		case apierrors.IsNotFound(err) && s.Unread[name] == nil:
			findings = append(findings, Finding{
				config.Error, object, Note{MissingCRD, "the cluster does not serve " + name, applyCRDs},
			})
		case apierrors.IsNotFound(err):
		case err != nil:
			return findings, err
		case stored.Spec.Conversion.Strategy == "Webhook":
			findings = append(findings, Finding{config.Error, object, Note{
				LeftoverWebhook,
				"it still converts versions through MetalLB's webhook, so its objects cannot be read or edited once " +
					"that has gone",
				fmt.Sprintf(
					`kubectl patch crd %s --type=merge -p '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'`,
					name),
			}})
		default:
			if how := differs(stored, shipped); how != "" {
				findings = append(findings, Finding{
					config.Error, object,
					Note{OutdatedCRD, "it is MetalLB's or another version's: " + how, s.replaceCRDs()},
				})
			}
		}
	}
	return findings, nil
}

// replaceCRDs also restarts the roles, which take a write that was stored without its status for done.
func (s *Snapshot) replaceCRDs() string {
	if s.deployment == nil || s.daemonSet == nil {
		return applyCRDs + "  # then restart the controller and the speakers"
	}
	return applyCRDs + " && " +
		s.kubectl("rollout restart deployment/%s daemonset/%s", s.deployment.Name, s.daemonSet.Name)
}

func (s *Snapshot) getCRD(ctx context.Context, name string) (stored crd, err error) {
	raw, err := s.api.Dynamic().Resource(crdsResource).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return stored, err
	}
	text, err := raw.MarshalJSON()
	if err != nil {
		return stored, err
	}
	err = json.Unmarshal(text, &stored)
	return stored, err
}

// differs says how a CRD would lose what Fairlead reads or writes, or returns "".
func differs(stored, shipped crd) string {
	for _, want := range shipped.Spec.Versions {
		i := slices.IndexFunc(stored.Spec.Versions, func(v crdVersion) bool { return v.Name == want.Name && v.Served })
		if i < 0 {
			return "it does not serve " + want.Name
		}
		have := stored.Spec.Versions[i]
		if (have.Subresources.Status == nil) != (want.Subresources.Status == nil) {
			return "it differs in the status subresource, so the API server drops the status that Fairlead writes"
		}
		if fields := missingFields(have.Schema.OpenAPIV3Schema, want.Schema.OpenAPIV3Schema, ""); len(fields) > 0 {
			return "the API server drops " + some(fields)
		}
	}
	return ""
}

func missingFields(have, want crdSchema, path string) (missing []string) {
	if have.Items != nil && want.Items != nil {
		return missingFields(*have.Items, *want.Items, path)
	}
	for _, name := range slices.Sorted(maps.Keys(want.Properties)) {
		if field, known := have.Properties[name]; known {
			missing = append(missing, missingFields(field, want.Properties[name], path+name+".")...)
		} else if !have.Open {
			missing = append(missing, path+name)
		}
	}
	return missing
}
