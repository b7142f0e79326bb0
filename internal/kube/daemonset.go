package kube

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// speakerDaemonSet is the name that the manifest gives it.
const speakerDaemonSet = "speaker"

// SpeakerDaemonSet returns the UID of the speakers' DaemonSet. That is empty if it has gone or is going, and if it may
// not be read, since an uninstall takes the permission too. The error is for every other failure.
func (c *Client) SpeakerDaemonSet(ctx context.Context) (types.UID, error) {
	ctx, cancel := context.WithTimeout(ctx, leaderRenewal)
	defer cancel()
	set, err := c.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource("daemonsets")).
		Namespace(c.Namespace).Get(ctx, speakerDaemonSet, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		return "", nil
	case err != nil || set.GetDeletionTimestamp() != nil:
		return "", err
	}
	return set.GetUID(), nil
}
