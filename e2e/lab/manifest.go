package lab

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Grant is one verb on one resource, for one ServiceAccount.
type Grant struct {
	account, verb, group, resource string
	names                          []string
}

func (g Grant) String() string {
	return fmt.Sprintf("%s may %s %s %v", g.account, g.verb, strings.TrimSuffix(g.resource+"."+g.group, "."), g.names)
}

// UsedBy reports whether the request needed the grant.
func (g Grant) UsedBy(r Request) bool {
	// A server-side apply that creates its object needs both verbs.
	applied := g.verb == "create" && r.Verb == "patch" && r.Code == http.StatusCreated
	return !r.Denied && r.Account == g.account && (r.Verb == g.verb || applied) &&
		r.Group == g.group && r.Resource == g.resource && (g.names == nil || slices.Contains(g.names, r.Name))
}

// manifestObject has the fields that the lab reads of roles, their bindings and workloads.
type manifestObject struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Rules    []rbacv1.PolicyRule
	RoleRef  rbacv1.RoleRef
	Subjects []rbacv1.Subject
	Spec     struct{ Template corev1.PodTemplateSpec }
}

func readManifest(path string) (objects []manifestObject, err error) {
	manifest, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer manifest.Close()
	for decoder := yaml.NewYAMLToJSONDecoder(manifest); ; {
		var object manifestObject
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
}

// capabilitiesOf returns the capabilities that the lab's manifest gives the pods of a ServiceAccount.
func (l *Lab) capabilitiesOf(account string) []corev1.Capability {
	l.t.Helper()
	objects, err := readManifest(l.Build.Manifest)
	l.must(err)
	for _, object := range objects {
		if pod := object.Spec.Template.Spec; pod.ServiceAccountName == account {
			return pod.Containers[0].SecurityContext.Capabilities.Add
		}
	}
	l.t.Fatalf("%s has no pod that runs as %s", l.Build.Manifest, account)
	return nil
}

// Grants returns all that a manifest lets its ServiceAccounts do.
func Grants(path string) (grants []Grant, err error) {
	objects, err := readManifest(path)
	if err != nil {
		return nil, err
	}
	for _, binding := range objects {
		for _, subject := range binding.Subjects {
			i := slices.IndexFunc(objects, func(o manifestObject) bool {
				return o.Kind == binding.RoleRef.Kind && o.Metadata.Name == binding.RoleRef.Name
			})
			if i < 0 {
				return nil, fmt.Errorf("the manifest binds %s %s, which it does not ship",
					binding.RoleRef.Kind, binding.RoleRef.Name)
			}
			grants = append(grants, grantsOf(subject.Name, objects[i].Rules)...)
		}
	}
	return grants, nil
}

func grantsOf(account string, rules []rbacv1.PolicyRule) (grants []Grant) {
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					grants = append(grants, Grant{account, verb, group, resource, rule.ResourceNames})
				}
			}
		}
	}
	return grants
}
