// Package request has the roles carry out what package diagnose has planned. It asks by an annotation on a Service,
// which it takes back once it has the outcome, or by a cordon.
package request

import (
	"context"
	"fmt"
	"path"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// withdrawTimeout is short because the user may have pressed Ctrl-C.
const withdrawTimeout = 3 * time.Second

// annotate sets an annotation on a Service or, if the value is empty, removes it.
func annotate(ctx context.Context, api *kube.Inspector, key view.Key, name, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, name, value)
	if value == "" {
		patch = fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, name)
	}
	_, err := api.Builtin().Services(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: "fairlead-" + path.Base(name)})
	return err
}
