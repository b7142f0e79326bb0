package kube

import (
	"context"
	"encoding/json"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Apply creates or updates an object of ours in the install namespace, in one request whichever it is. It returns the
// object as stored.
func (c *Client) Apply(
	ctx context.Context, resource schema.GroupVersionResource, object metav1.Object,
) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: c.Manager, Force: new(true)}
	stored, err := c.Dynamic.Resource(resource).Namespace(c.Namespace).
		Patch(ctx, object.GetName(), types.ApplyPatchType, body, options)
	return stored, c.Errors.Note("create and patch", resource.GroupResource().String(), err)
}

// Create is Apply for an object that probably does not exist, and then costs the API server far less.
func (c *Client) Create(
	ctx context.Context, resource schema.GroupVersionResource, object metav1.Object,
) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	stored, err := c.Dynamic.Resource(resource).Namespace(c.Namespace).
		Create(ctx, &unstructured.Unstructured{Object: fields}, metav1.CreateOptions{FieldManager: c.Manager})
	if apierrors.IsAlreadyExists(err) {
		return c.Apply(ctx, resource, object)
	}
	return stored, c.Errors.Note("create and patch", resource.GroupResource().String(), err)
}

// IsOwnerChangeRefused reports whether an error is from the admission plugin OwnerReferencesPermissionEnforcement,
// under which only those who may delete an object may change its owners. Only the message tells.
func IsOwnerChangeRefused(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot set an ownerRef")
}

// Delete deletes an object in the install namespace, unless it has gone or another has taken its name.
func (c *Client) Delete(ctx context.Context, resource schema.GroupVersionResource, name, uid string) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(uid)}
	err := c.Dynamic.Resource(resource).Namespace(c.Namespace).Delete(ctx, name, options)
	gone := apierrors.IsNotFound(err)
	// A failed precondition is a conflict, but so is a lost race with another writer, after which the object remains.
	if apierrors.IsConflict(err) {
		stored, err := c.Read(ctx, resource, name)
		gone = apierrors.IsNotFound(err) || err == nil && string(stored.GetUID()) != uid
	}
	if gone {
		return nil
	}
	return c.Errors.Note("delete", resource.GroupResource().String(), err)
}

// Read returns an object in the install namespace. It lists by name, since the roles have no permission to get.
func (c *Client) Read(ctx context.Context, resource schema.GroupVersionResource, name string) (metav1.Object, error) {
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
	list, err := c.Dynamic.Resource(resource).Namespace(c.Namespace).List(ctx, options)
	if c.Errors.Note("list", resource.GroupResource().String(), err) != nil {
		return nil, err
	}
	if len(list.Items) == 0 {
		return nil, apierrors.NewNotFound(resource.GroupResource(), name)
	}
	return &list.Items[0], nil
}
