package diagnose

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/internal/config"
)

// checkWrites tries, as a dry run, the first few status writes that a running controller has yet to make. Permissions
// do not show an admission policy or a dead webhook that turns them down.
func (s *Snapshot) checkWrites(ctx context.Context) ([]Finding, error) {
	var findings []Finding
	tried := 0
	for _, v := range s.verdicts {
		addrs := v.Assignment.Addresses
		if s.Leader == "" || len(s.Unread) > 0 || len(addrs) == 0 || v.Written() {
			continue
		}
		if tried++; tried > maxNamed {
			break
		}
		key, patch := v.Record.Key, fmt.Appendf(nil, `{"status":{"loadBalancer":{"ingress":[{"ip":%q}]}}}`, addrs[0])
		_, err := s.api.Builtin().Services(key.Namespace).
			Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}},
				"status")
		switch {
		case err == nil, apierrors.IsNotFound(err):
		case !refusedByAdmission(err):
			return findings, err
		default:
			findings = append(findings, Finding{config.Error, serviceObject(key), Note{
				WriteRefused, "the API server refuses to store its address: " + err.Error(),
				"meet the policy or fix the webhook that this names, or have it leave services/status alone",
			}})
		}
	}
	return findings, nil
}
