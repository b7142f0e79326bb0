package request

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/internal/kube"
)

// Cordon does what kubectl cordon does. Unlike the other requests it stays, until the user takes it back.
func Cordon(ctx context.Context, api *kube.Inspector, node string) error {
	_, err := api.Builtin().Nodes().Patch(ctx, node, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`),
		metav1.PatchOptions{FieldManager: "fairlead-drain"})
	if err != nil {
		return fmt.Errorf("cordoning node %s: %w", node, err)
	}
	return nil
}
