package migrate

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/cli/observe"
)

// migrated replaces MetalLB, and gives Fairlead a second speaker, whose node can hear the first. It returns the backup.
func (c *fakeCluster) migrated() string {
	m, backup := c.plan()
	must(c.t, m.Run(c.t.Context(), quietly))
	c.add(`{apiVersion: v1, kind: Pod, spec: {nodeName: cedar}, status: ` + runningPod + `, metadata: {name: second,
  namespace: metallb-system, labels: {app.kubernetes.io/name: fairlead, component: speaker}}}`)
	return backup
}

func (c *fakeCluster) fairleadSpeaks() bool {
	return slices.ContainsFunc(c.all(podKind), func(pod object) bool {
		return isFairlead(&pod) && role(pod.GetLabels()) == "speaker"
	})
}

// onlyFairleadAnswers is a wire on which MetalLB answers for nothing.
func (c *fakeCluster) onlyFairleadAnswers(node string, afterwards bool, report *observe.Report) {
	if c.fairleadSpeaks() {
		birchAnswers(node, afterwards, report)
	}
}

func TestUndoPutsFairleadBackUnlessMetalLBServesWhatItDid(t *testing.T) {
	session := func(c *fakeCluster, report *observe.Report, withMetalLB bool) {
		if withMetalLB || c.fairleadSpeaks() {
			report.Sessions = []observe.Session{{Router: netip.MustParseAddrPort("192.0.2.1:179")}}
		}
	}
	for name, test := range map[string]struct {
		answers, dials, force bool
		want                  string
	}{
		"all is served": {answers: true, dials: true, want: "<nil>"},
		"no answer": {
			dials: true,
			want:  "Fairlead's answer was heard, and MetalLB's is not, for 192.0.2.241 of Service shop/web, on eth0",
		},
		"no session":      {answers: true, want: "node birch had a session with BGPPeer router, and has none now"},
		"neither, forced": {force: true, want: "<nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			withMetalLB(t, func(t *testing.T, c *fakeCluster) {
				want := withoutPods(c.contents())
				backup := c.migrated()
				fails := test.want != "<nil>"
				if fails {
					want = withoutPods(c.contents())
				}
				c.wire = func(node string, afterwards bool, report *observe.Report) {
					if session(c, report, test.dials); test.answers || c.fairleadSpeaks() {
						birchAnswers(node, afterwards, report)
					}
				}
				undo := c.planUndo(Options{Backup: backup, Force: test.force})
				wantAll(t, fmt.Sprint(undo.Run(t.Context(), quietly)), test.want)
				if undo.RolledBack != fails || c.fairleadSpeaks() != fails {
					t.Errorf("rolled back: %t, and Fairlead's speaker runs: %t", undo.RolledBack, c.fairleadSpeaks())
				}
				// The fake's controller writes the condition only once.
				unconditioned := func(contents string) []string {
					return slices.DeleteFunc(strings.Split(contents, "---\n"),
						func(document string) bool { return strings.Contains(document, "name: web\n") })
				}
				if got := withoutPods(c.contents()); !slices.Equal(unconditioned(got), unconditioned(want)) {
					t.Errorf("the cluster has\n%s\nand should have\n%s", got, want)
				}
				if _, err := os.Stat(filepath.Join(backup, departureFile)); err == nil {
					t.Error("the backup still has Fairlead's objects")
				}
			})
		})
	}
}

func TestSecondUndoHoldsMetalLBToWhatTheFirstHeard(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		backup := c.migrated()
		undo := func() string { return fmt.Sprint(c.planUndo(Options{Backup: backup}).Run(t.Context(), quietly)) }
		c.wire, c.metalLBLog = c.onlyFairleadAnswers, `{"controller": "ConfigReconciler", "error": "no such profile"}`
		wantAll(t, undo(), "go on answering")
		c.metalLBLog = ""
		wantAll(t, undo(), "MetalLB's is not, for 192.0.2.241", "Fairlead is back")
	})
}

func TestForcedUndoLeavesNoCheckDue(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		backup := c.migrated()
		c.wire, c.metalLBLog = c.onlyFairleadAnswers, `{"controller": "ConfigReconciler", "error": "no such profile"}`
		wantAll(t, fmt.Sprint(c.planUndo(Options{Backup: backup}).Run(t.Context(), quietly)), "go on answering")
		must(t, c.planUndo(Options{Backup: backup, Force: true}).Run(t.Context(), quietly))
		if again := c.planUndo(Options{Backup: backup}); len(again.Steps) > 0 {
			t.Errorf("a later run would %s", again.Heading(0))
		}
	})
}

func TestUndoChangesNothingIfTheNodesCannotBeHeard(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		backup := c.migrated()
		before := c.contents()
		c.wire = nil
		err := c.planUndo(Options{Backup: backup}).Run(t.Context(), quietly)
		wantAll(t, fmt.Sprint(err), "step 1 failed", "--force")
		if c.contents() != before {
			t.Errorf("the cluster has changed to:\n%s", c.contents())
		}
	})
}
