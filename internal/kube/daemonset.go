package kube

import (
	"context"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// speakerDaemonSet is the name that the manifest gives it.
const speakerDaemonSet = "speaker"

// SpeakerSet identifies a version of the speakers' DaemonSet.
type SpeakerSet struct {
	UID types.UID
	// Template is its pod template, in JSON.
	Template string
}

// SpeakerDaemonSet reads the speakers' DaemonSet. The result is empty if that has gone or is going, and if it may
// not be read, since an uninstall takes the permission too. The error is for every other failure.
func (c *Client) SpeakerDaemonSet(ctx context.Context) (SpeakerSet, error) {
	ctx, cancel := context.WithTimeout(ctx, leaderRenewal)
	defer cancel()
	set, err := c.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource("daemonsets")).
		Namespace(c.Namespace).Get(ctx, speakerDaemonSet, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		return SpeakerSet{}, nil
	case err != nil || set.GetDeletionTimestamp() != nil:
		return SpeakerSet{}, err
	}
	template, _, _ := unstructured.NestedMap(set.Object, "spec", "template")
	text, err := json.Marshal(template)
	return SpeakerSet{set.GetUID(), string(text)}, err
}

// PodStays reports whether a pod of this namespace is known to exist, and not to be on its way out.
func (c *Client) PodStays(ctx context.Context, name string) bool {
	pod, err := c.Builtin.Pods(c.Namespace).Get(ctx, name, metav1.GetOptions{})
	return err == nil && pod.DeletionTimestamp == nil
}
