package lab_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// auditSuite checks that the manifest grants nothing that the roles did not use in some test. That they were denied
// nothing is checked as each lab ends, so that the test in which it happened fails.
func auditSuite() error {
	grants, err := shippedGrants()
	if err != nil {
		return err
	}
	requests := lab.Audited()
	var unused []string
	for _, g := range grants {
		if !slices.ContainsFunc(requests, g.usedBy) {
			unused = append(unused, g.String())
		}
	}
	if len(unused) > 0 {
		return fmt.Errorf("no test used these permissions; test them, or take them out of the manifest:\n%s", strings.Join(unused, "\n"))
	}
	fmt.Printf("audit: %d requests used all %d permissions, and none was denied\n", len(requests), len(grants))
	return nil
}

// grant is one verb on one resource, for one ServiceAccount.
type grant struct {
	account, verb, group, resource string
	names                          []string
}

func (g grant) String() string {
	return fmt.Sprintf("%s may %s %s %v", g.account, g.verb, strings.TrimSuffix(g.resource+"."+g.group, "."), g.names)
}

func (g grant) usedBy(r lab.Request) bool {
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

func shippedGrants() (grants []grant, err error) {
	manifest, err := os.Open(lab.Path("manifests/fairlead.yaml"))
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
				return nil, fmt.Errorf("the manifest binds %s %s, which it does not ship", binding.RoleRef.Kind, binding.RoleRef.Name)
			}
			grants = append(grants, grantsOf(subject.Name, objects[i].Rules)...)
		}
	}
	return grants, nil
}

func grantsOf(account string, rules []rbacv1.PolicyRule) (grants []grant) {
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					grants = append(grants, grant{account, verb, group, resource, rule.ResourceNames})
				}
			}
		}
	}
	return grants
}

// The audit would pass in silence if it could not read the manifest, or the log.
func TestAuditSeesGrantsUsesAndDenials(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0), lab.NoRoles(), lab.ExpectDenials())
	asSpeaker := "--kubeconfig=" + l.KubeconfigOf("speaker")
	l.Kubectl(asSpeaker, "get", "--raw", "/api/v1/services")
	if _, err := l.TryKubectl("", asSpeaker, "get", "--raw", "/api/v1/pods"); err == nil {
		t.Fatal("the speaker may list pods")
	}
	grants, err := shippedGrants()
	if err != nil {
		t.Fatal(err)
	}
	l.Wait("the audit log to show both requests", func() error {
		requests := l.API.Requests()
		used := slices.DeleteFunc(slices.Clone(grants), func(g grant) bool { return !slices.ContainsFunc(requests, g.usedBy) })
		denied := slices.ContainsFunc(requests, func(r lab.Request) bool { return r.Denied && r.Resource == "pods" })
		if fmt.Sprint(used) != "[speaker may list services []]" || !denied {
			return fmt.Errorf("%+v used %v", requests, used)
		}
		return nil
	})
}
