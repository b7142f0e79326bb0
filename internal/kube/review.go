package kube

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Review asks the API server who holds a token, and whether they may get a path. The user is empty if the token is no
// good.
func (c *Client) Review(ctx context.Context, token, path string) (user string, allowed bool, err error) {
	who := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	who, err = c.Builtin.TokenReviews().Create(ctx, who, metav1.CreateOptions{})
	if c.Errors.Note("create", "tokenreviews.authentication.k8s.io", err) != nil || !who.Status.Authenticated {
		return "", false, err
	}
	holder := who.Status.User
	access := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: holder.Username, UID: holder.UID, Groups: holder.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: path},
	}}
	for key, values := range holder.Extra {
		access.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	access, err = c.Builtin.SubjectAccessReviews().Create(ctx, access, metav1.CreateOptions{})
	if c.Errors.Note("create", "subjectaccessreviews.authorization.k8s.io", err) != nil {
		return "", false, err
	}
	return holder.Username, access.Status.Allowed, nil
}
