package diagnose

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// reviewsAtOnce gets through the roles' permissions, of which there are over a hundred, in a few round trips.
const reviewsAtOnce = 16

// rbacObject has the fields of roles and of their bindings.
type rbacObject struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Rules    []struct{ APIGroups, Resources, ResourceNames, Verbs []string }
	RoleRef  struct{ Kind, Name string }
	Subjects []struct{ Name string }
}

// checkPermissions asks the API server whether each role may do all that the shipped manifest lets it.
func (s *Snapshot) checkPermissions(ctx context.Context) ([]Finding, error) {
	needs, err := shippedPermissions(s.Namespace)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	for _, role := range []struct {
		name string
		pod  *corev1.PodTemplateSpec
	}{{"controller", s.controllerPod()}, {"speaker", s.speakerPod()}} {
		if role.name == "speaker" && !s.needsSpeakers() {
			continue
		}
		account := role.name
		if role.pod != nil {
			account = role.pod.Spec.ServiceAccountName
		}
		object := "ServiceAccount/" + account
		_, err := s.api.Builtin().ServiceAccounts(s.Namespace).Get(ctx, account, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			// With no workload either, the role may run with credentials of another kind.
			if role.pod != nil {
				findings = append(findings, Finding{config.Error, object, Note{
					MissingPermission, "it does not exist, so the API server refuses the " + role.name,
					s.kubectl("create serviceaccount %s", account) + ", and restart its pods",
				}})
			}
			continue
		}
		denied, err := s.denied(ctx, account, needs[role.name])
		if err != nil {
			return findings, err
		}
		if len(denied) > 0 {
			fix := s.manifests() + " --rbac | kubectl auth reconcile -f -"
			if account != role.name {
				fix = fmt.Sprintf("bind it to the roles that %s binds ServiceAccount %s to", s.manifests(), role.name)
			}
			findings = append(findings, Finding{
				config.Error, object, Note{MissingPermission, "the " + role.name + " may not " + some(denied), fix},
			})
		}
	}
	return findings, nil
}

// denied lists the permissions that a ServiceAccount lacks.
func (s *Snapshot) denied(
	ctx context.Context, account string, needs []authorizationv1.ResourceAttributes,
) ([]string, error) {
	lacks := make([]string, len(needs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(reviewsAtOnce)
	for i, need := range needs {
		group.Go(func() error {
			answer, err := s.api.Builtin().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{
					ResourceAttributes: &need,
					User:               "system:serviceaccount:" + s.Namespace + ":" + account,
					Groups: []string{
						"system:serviceaccounts", "system:serviceaccounts:" + s.Namespace, "system:authenticated",
					},
				},
			}, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			if !answer.Status.Allowed {
				resource := strings.TrimSuffix(need.Resource+"."+need.Group, ".")
				lacks[i] = need.Verb + " " + strings.TrimSuffix(resource+"/"+need.Subresource, "/")
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Compact(slices.DeleteFunc(lacks, func(lack string) bool { return lack == "" })), err
}

// shippedPermissions returns what the manifest grants each ServiceAccount.
func shippedPermissions(namespace string) (map[string][]authorizationv1.ResourceAttributes, error) {
	in, err := install.New()
	if err != nil {
		return nil, err
	}
	in.Namespace = namespace
	manifest, err := in.RBAC()
	if err != nil {
		return nil, err
	}
	needs, roles := map[string][]authorizationv1.ResourceAttributes{}, map[string]rbacObject{}
	for text := range bytes.SplitSeq(manifest, []byte("\n---\n")) {
		var object rbacObject
		if err := yaml.Unmarshal(text, &object); err != nil {
			return nil, err
		}
		roles[object.Kind+"/"+object.Metadata.Name] = object
		for _, subject := range object.Subjects {
			needs[subject.Name] = append(needs[subject.Name],
				permissionsOf(roles[object.RoleRef.Kind+"/"+object.RoleRef.Name])...)
		}
	}
	return needs, nil
}

func permissionsOf(role rbacObject) []authorizationv1.ResourceAttributes {
	var all []authorizationv1.ResourceAttributes
	for _, rule := range role.Rules {
		names := rule.ResourceNames
		if len(names) == 0 {
			names = []string{""}
		}
		for _, group := range rule.APIGroups {
			for _, verb := range rule.Verbs {
				for _, path := range rule.Resources {
					resource, subresource, _ := strings.Cut(path, "/")
					for _, name := range names {
						all = append(all, authorizationv1.ResourceAttributes{
							Namespace: role.Metadata.Namespace, Verb: verb, Group: group, Resource: resource,
							Subresource: subresource, Name: name,
						})
					}
				}
			}
		}
	}
	return all
}
