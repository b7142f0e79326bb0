package migrate

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

var (
	policyKind        = webhooksKind.GroupVersion().WithKind("ValidatingAdmissionPolicy")
	policyBindingKind = webhooksKind.GroupVersion().WithKind("ValidatingAdmissionPolicyBinding")
)

// fitPolicy leaves the admission policy out for a cluster that is older than its kind.
func (c cluster) fitPolicy(ctx context.Context, values *install.Values) error {
	_, err := c.resource(policyKind, "").List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsNotFound(err) {
		values.RBAC.AdmissionPolicy = new(false)
	} else if err != nil {
		return fmt.Errorf("listing %s objects: %w", policyKind.Kind, err)
	}
	return nil
}
