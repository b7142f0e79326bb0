package roles_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// The audit would pass in silence if it could not read the manifest, or the log.
func TestAuditSeesGrantsUsesAndDenials(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0), lab.NoRoles(), lab.ExpectDenials())
	asSpeaker := "--kubeconfig=" + l.KubeconfigOf("speaker")
	l.Kubectl(asSpeaker, "get", "--raw", "/api/v1/services")
	if _, err := l.TryKubectl("", asSpeaker, "get", "--raw", "/api/v1/pods"); err == nil {
		t.Fatal("the speaker may list pods")
	}
	grants, err := lab.Grants(l.Build.Manifest)
	if err != nil {
		t.Fatal(err)
	}
	l.Wait("the audit log to show both requests", func() error {
		requests := l.API.Requests()
		used := slices.DeleteFunc(slices.Clone(grants), func(g lab.Grant) bool {
			return !slices.ContainsFunc(requests, g.UsedBy)
		})
		denied := slices.ContainsFunc(requests, func(r lab.Request) bool { return r.Denied && r.Resource == "pods" })
		if fmt.Sprint(used) != "[speaker may list services []]" || !denied {
			return fmt.Errorf("%+v used %v", requests, used)
		}
		return nil
	})
}
