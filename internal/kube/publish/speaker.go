package publish

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/internal/kube"
)

// ClearSpeaker removes from a Speaker object what holds only while its speaker runs. The links stay, since the other
// speakers tell the node by them. A speaker that is back notices the missing version, and writes its report again.
func ClearSpeaker(ctx context.Context, c *kube.Client, node string) error {
	const patch = `{"status":{"version":null,"announcedCount":0,"sessions":null,"peers":null,"warnings":null}}`
	_, err := c.Dynamic.Resource(kube.Speakers).Namespace(c.Namespace).
		Patch(ctx, node, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: c.Manager})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return c.Errors.Note("patch", kube.Speakers.GroupResource().String(), err)
}
