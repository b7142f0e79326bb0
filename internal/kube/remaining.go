package kube

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

const (
	// controllerDeployment is the name that the manifest gives it.
	controllerDeployment = "controller"
	// successionTime lets a waiting replica take the released Lease, and stopping speakers mark theirs.
	successionTime = leaderPoll + leaderPoll/2
)

// Remaining says what of an install goes on after a controller has stopped.
type Remaining struct {
	// Leader is true if another controller holds the Lease, and Speaker if some speaker runs and is not stopping.
	Leader, Speaker bool
	// Deployment is true if the controller's Deployment exists and wants a pod.
	Deployment bool
	// PodMissing is true if that Deployment says that it lacks a pod.
	PodMissing bool
}

// Remaining is for a controller that has released its Lease. What it may no longer read has been uninstalled. What it
// cannot read for another reason is taken to remain.
func (c *Client) Remaining(ctx context.Context) Remaining {
	Sleep(ctx, successionTime)
	ctx, cancel := context.WithTimeout(ctx, leaderRenewal)
	defer cancel()
	all := Remaining{Leader: true, Speaker: true, Deployment: true}
	var left Remaining
	leases, err := c.Builtin.Leases(c.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil && !apierrors.IsForbidden(err) {
		return all
	}
	for _, lease := range leases.Items {
		_, speaker := lease.Labels[v1alpha1.SpeakerLeaseLabel]
		_, stopping := lease.Annotations[v1alpha1.StoppingAnnotation]
		duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
		held := ptr.Deref(lease.Spec.HolderIdentity, "") != "" &&
			lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < duration
		left.Leader = left.Leader || held && lease.Name == LeaderLease
		left.Speaker = left.Speaker || held && speaker && !stopping
	}
	deployment, err := c.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource("deployments")).
		Namespace(c.Namespace).Get(ctx, controllerDeployment, metav1.GetOptions{})
	switch {
	case err == nil:
		replicas, _, _ := unstructured.NestedInt64(deployment.Object, "spec", "replicas")
		left.Deployment = replicas > 0 && deployment.GetDeletionTimestamp() == nil
		missing, _, _ := unstructured.NestedInt64(deployment.Object, "status", "unavailableReplicas")
		left.PodMissing = missing > 0
	case !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err):
		return all
	}
	return left
}
