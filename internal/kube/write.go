package kube

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Apply creates or updates an object of ours in the install namespace, in one request whichever it is.
func (c *Client) Apply(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: c.Manager, Force: new(true)}
	_, err = c.Dynamic.Resource(resource).Namespace(c.Namespace).
		Patch(ctx, object.GetName(), types.ApplyPatchType, body, options)
	return c.Errors.Note("create and patch", resource.GroupResource().String(), err)
}

// Delete deletes objects in the install namespace, unless they have gone already.
func (c *Client) Delete(ctx context.Context, resource schema.GroupVersionResource, names ...string) error {
	for _, name := range names {
		err := c.Dynamic.Resource(resource).Namespace(c.Namespace).Delete(ctx, name, metav1.DeleteOptions{})
		if c.Errors.Note("delete", resource.GroupResource().String(), err) != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
