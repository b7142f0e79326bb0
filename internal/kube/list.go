package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
)

// List reads the objects that a label selector picks into a type, which need have only the fields that are used.
func List[T any](ctx context.Context, resource dynamic.ResourceInterface, selector string) ([]T, error) {
	raw, err := resource.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	objects := make([]T, len(raw.Items))
	for i := range raw.Items {
		if objects[i], err = As[T](&raw.Items[i]); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// As reads an object into a type.
func As[T any](raw *unstructured.Unstructured) (object T, err error) {
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &object); err != nil {
		return object, fmt.Errorf("reading %s/%s: %w", raw.GetKind(), raw.GetName(), err)
	}
	return object, nil
}
