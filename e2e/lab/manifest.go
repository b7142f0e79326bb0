package lab

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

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

// rbacObject has the fields of roles and of their bindings.
type rbacObject struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Rules    []rbacv1.PolicyRule
	RoleRef  rbacv1.RoleRef
	Subjects []rbacv1.Subject
}

// Grants returns all that a manifest lets its ServiceAccounts do.
func Grants(path string) (grants []Grant, err error) {
	manifest, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer manifest.Close()
	var objects []rbacObject
	for decoder := yaml.NewYAMLToJSONDecoder(manifest); ; {
		var object rbacObject
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	for _, binding := range objects {
		for _, subject := range binding.Subjects {
			i := slices.IndexFunc(objects, func(o rbacObject) bool {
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
