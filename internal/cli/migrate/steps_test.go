package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/cli/observe"
)

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestPlanWritesNothing(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		m, backup := c.plan()
		if _, err := os.Stat(backup); err == nil || len(c.writes) > 0 || len(m.Steps) == 0 {
			t.Errorf("a plan of %d steps wrote %v; its backup gives %v", len(m.Steps), c.writes, err)
		}
	})
}

func TestStepsComeInASafeOrder(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		must(t, c.migrate())
		rest := c.writes
		for _, write := range []string{
			"create pods/fairlead-image-check-",
			"create pods/fairlead-observe-",
			"create configmaps/" + recordName,
			"delete deployments/controller",
			"delete validatingwebhookconfigurations/metallb-webhook-configuration",
			"patch customresourcedefinitions/bgppeers.metallb.io",
			"delete daemonsets/speaker",
			"patch pods/speaker-1",
			"delete controllerrevisions/speaker-1",
			"create deployments/controller",
			"update clusterroles/metallb-system:speaker",
			"create daemonsets/speaker",
			"update services/web",
			"delete-collection pods/",
			"update services/web",
			"create pods/fairlead-observe-",
			"delete roles/pod-lister",
			"delete secrets/memberlist",
			"delete configmaps/" + recordName,
		} {
			i := slices.Index(rest, write)
			if i < 0 {
				t.Fatalf("%q is missing, or comes too early in:\n%s", write, strings.Join(c.writes, "\n"))
			}
			rest = rest[i+1:]
		}
		wantAll(t, c.contents(), "name: router-password", "--ignore-exclude-lb", "key: edge", "containerPort: 7472")
		if after := c.contents(); strings.Contains(after, "- {}") || strings.Contains(after, releasedComponent) {
			t.Errorf("a Service is still silenced, or a speaker of MetalLB's is left:\n%s", after)
		}
		if m, _ := c.plan(); len(m.Steps) > 0 {
			t.Errorf("a second run would still %s", m.Steps[1].Description)
		}
	})
}

// alike matches the writes that are many, and after which a run goes on as it does after their neighbours.
var alike = regexp.MustCompile(
	`customresourcedefinitions/|role|serviceaccounts/|image-check|observe|speaker-[23]|patch d`)

// eachWrite tells a story for each write of a whole migration, and gives it what that migration leaves.
func eachWrite(t *testing.T, story func(t *testing.T, c *fakeCluster, index int, migrated string)) {
	var writes []string
	var migrated string
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		must(t, c.migrate())
		writes, migrated = c.writes, c.contents()
	})
	for i, write := range writes {
		if !alike.MatchString(write) {
			t.Run(write, func(t *testing.T) {
				withMetalLB(t, func(t *testing.T, c *fakeCluster) { story(t, c, i, migrated) })
			})
		}
	}
}

func TestSecondRunFinishesWhereverTheFirstLostTheCluster(t *testing.T) {
	eachWrite(t, func(t *testing.T, c *fakeCluster, cut int, migrated string) {
		c.refuse = func(string) bool { return len(c.writes) == cut }
		if err := c.migrate(); !errors.Is(err, errRefused) {
			t.Fatalf("the first run gives %v", err)
		}
		c.refuse = func(string) bool { return false }
		m, backup := c.plan()
		must(t, m.Run(t.Context(), quietly))
		if got := c.contents(); got != migrated {
			t.Fatalf("the second run leaves:\n%s", got)
		}
		if _, err := readSnapshot(backup, "ours"); err != nil {
			t.Errorf("the second run's backup is no way back: %v", err)
		}
	})
}

func TestRefusedWriteIsTriedAgain(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		refusals := 0
		c.refuse = func(write string) bool {
			if write == "create daemonsets/speaker" {
				refusals++
				return refusals <= 2
			}
			return false
		}
		m, _ := c.plan()
		var said []string
		must(t, m.Run(t.Context(), func(line string) { said = append(said, line) }))
		wantAll(t, strings.Join(said, "\n"), "trying again in 2s: writing DaemonSet/speaker")
	})
}

// withoutPods leaves out of a cluster's contents the pods, which get other names when they are made again.
func withoutPods(contents string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(contents, "---\n"), func(document string) bool {
		return strings.Contains(document, "\nkind: Pod\n")
	}), "---\n")
}

func TestInterruptLeavesMetalLBAsItWasOrFairleadServing(t *testing.T) {
	eachWrite(t, func(t *testing.T, c *fakeCluster, cut int, migrated string) {
		before := withoutPods(c.contents())
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		c.refuse = func(string) bool {
			if len(c.writes) == cut {
				interrupt()
			}
			return false
		}
		m, _ := c.plan()
		err := m.Run(ctx, quietly)
		handedOver := slices.ContainsFunc(m.Steps, func(s *Step) bool {
			return s.Done && strings.HasPrefix(s.Description, "wait until the Services")
		})
		if handedOver {
			must(t, c.migrate())
			before = withoutPods(migrated)
		}
		if after := withoutPods(c.contents()); after != before {
			t.Fatalf("the run gives %v, and leaves:\n%s", err, after)
		}
	})
}

func TestMetalLBsSpeakersNeverStopIfFairleadsDoNotAnswer(t *testing.T) {
	for want, breakIt := range map[string]func(*fakeCluster){
		"keeps failing (Error, exit code 3)": func(c *fakeCluster) {
			c.speakerStatus = "{containerStatuses: [{restartCount: 3, state: {waiting: {}}, " +
				"lastState: {terminated: {exitCode: 3, reason: Error}}}]}"
		},
		"after 1m0s, the speaker of node birch has not started": func(c *fakeCluster) { c.speakerStatus = "{}" },
		"birch answered for 192.0.2.241 of Service shop/web under MetalLB, and none": func(c *fakeCluster) {
			c.speaker = "announcedCount: 0"
		},
		"cedar answered for 192.0.2.241": func(c *fakeCluster) { // as only its report says
			c.speaker, c.wire = "announcedCount: 0", func(string, bool, *observe.Report) {}
			c.add(reportOf("ServiceL2Status", "cedar"))
		},
	} {
		withMetalLB(t, func(t *testing.T, c *fakeCluster) {
			breakIt(c)
			before := withoutPods(c.contents())
			m, _ := c.plan()
			wantAll(t, fmt.Sprint(m.Run(t.Context(), quietly)), want, "MetalLB is back")
			if after := withoutPods(c.contents()); after != before || !m.RolledBack {
				t.Errorf("the cluster has changed to:\n%s", after)
			}
			wantAll(t, c.contents(), "component: speaker\n  name: speaker-1\n")
		})
	}
}

func TestPortThatMetalLBHoldsIsNotDeclared(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		c.add(`{apiVersion: v1, kind: Pod, spec: {nodeName: fir, containers: [{ports: [{containerPort: 7472}]}]},
  metadata: {name: old, namespace: metallb-system, labels: {app: metallb, component: speaker}}}`)
		must(t, c.migrate())
		if set := fmt.Sprint(c.all(daemonSetKind)[0].Object["spec"]); strings.Contains(set, "containerPort") {
			t.Errorf("no pod of this could be scheduled beside MetalLB's: %s", set)
		}
	})
}

func TestOnlyMetalLBsWebhooksGoWhateverTheirName(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		for name, webhook := range map[string]string{
			"validating-webhook-configuration": "bgppeervalidationwebhook.metallb.io",
			"frr-k8s":                          "frrconfigurationsvalidationwebhook.metallb.io",
			"policy":                           "validate.example.com",
		} {
			c.add(fmt.Sprintf("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, "+
				"metadata: {name: %s}, webhooks: [{name: %s}]}", name, webhook))
		}
		must(t, c.migrate())
		var left []string
		for _, o := range c.all(webhooksKind) {
			left = append(left, o.GetName())
		}
		if slices.Sort(left); !slices.Equal(left, []string{"frr-k8s", "policy"}) {
			t.Errorf("these are left: %v", left)
		}
	})
}

func TestDryRunStatesTheGapInBGP(t *testing.T) {
	peer := metalLBObject("BGPPeer", "tor", eBGP+"peerAddress: 192.0.2.1")
	wantProblem(t, "a peer", problemsOf(t, bgpGap, "", peer), "warning", "no route for")
	wantProblem(t, "no peer", problemsOf(t, bgpGap, ""))
}

func TestMetalLBStaysIfTheImageDoesNotRun(t *testing.T) {
	for status, want := range map[string]string{
		"{containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}":            "cannot run",
		"{phase: Failed, containerStatuses: [{state: {terminated: {exitCode: 126}}}]}": "exit code 126",
		"{phase: Pending}": "has not run the image",
	} {
		withMetalLB(t, func(t *testing.T, c *fakeCluster) {
			before := c.contents()
			c.imageCheckStatus = status
			wantAll(t, fmt.Sprint(c.migrate()), want)
			if after := c.contents(); after != before {
				t.Errorf("the cluster has changed to:\n%s", after)
			}
		})
	}
}

func TestLostAddressIsReported(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		m, _ := c.plan()
		must(t, c.Tracker().Delete(resourceOf(serviceKind), "shop", "web"))
		c.add("{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {type: LoadBalancer}}")
		wantAll(t, fmt.Sprint(m.Run(t.Context(), quietly)), "shop/web had [192.0.2.241] and now has []")
	})
}

func TestBackupIsPrivateAndCanBeApplied(t *testing.T) {
	withMetalLB(t, func(t *testing.T, c *fakeCluster) {
		m, backup := c.plan()
		must(t, m.Run(t.Context(), quietly))
		for name, parts := range map[string][]string{
			"configuration.yaml": {"192.0.2.240/30", "kind: L2Advertisement", "aHVudGVyMg=="},
			metalLBFile:          {"kind: DaemonSet", "strategy: Webhook", "name: pod-lister", "name: memberlist"},
			"addresses.txt":      {"shop/web 192.0.2.241\n"},
			".gitignore":         {"*\n"},
			announcementsFile:    {"shop/web 192.0.2.241: layer 2 from birch (heard)\n"},
			observationFile:      {`"mac":"birch"`},
			ValuesFile:           {"key: edge", "--ignore-exclude-lb"},
			snapshotFile:         {`"cluster":"ours"`},
		} {
			path := filepath.Join(backup, name)
			text, err := os.ReadFile(path)
			must(t, err)
			wantAll(t, string(text), parts...)
			for _, field := range []string{"uid:", "resourceVersion:", "status:"} {
				if strings.Contains(string(text), field) {
					t.Errorf("%s has %q, which belongs to the API server", name, field)
				}
			}
			if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
				t.Errorf("others can read %s (%v)", name, err)
			}
		}
	})
}

func TestUndoLeavesTheClusterAsItWas(t *testing.T) {
	for _, withSnapshot := range []bool{true, false} {
		withMetalLB(t, func(t *testing.T, c *fakeCluster) {
			before := withoutPods(c.contents())
			m, backup := c.plan()
			must(t, m.Run(t.Context(), quietly))
			if !withSnapshot { // as release 0.1.0 wrote it
				must(t, os.Remove(filepath.Join(backup, snapshotFile)))
			}
			options := Options{Backup: backup, Timeout: time.Minute}
			undo, err := PlanUndo(t.Context(), c, options)
			must(t, err)
			must(t, undo.Run(t.Context(), quietly))
			if after := c.contents(); withoutPods(after) != before || strings.Contains(after, install.NameLabel) {
				t.Errorf("the cluster has changed to:\n%s", after)
			}
			if undo, err = PlanUndo(t.Context(), c, options); err != nil || len(undo.Steps) > 0 {
				t.Errorf("a second undo gives %+v, %v", undo, err)
			}
		})
	}
}

func TestUndoRefusesABackupThatIsNoWayBack(t *testing.T) {
	for want, snapshot := range map[string]string{
		"another cluster":           `{"cluster": "theirs"}`,
		"part of MetalLB had gone":  `{"cluster": "ours", "partial": true}`,
		"give --backup a directory": `{"cluster": "ou`,
		"the first run's":           `{"cluster": "ours", "objects": []}`,
	} {
		withMetalLB(t, func(t *testing.T, c *fakeCluster) {
			backup := t.TempDir()
			must(t, os.WriteFile(filepath.Join(backup, snapshotFile), []byte(snapshot), 0o600))
			_, err := PlanUndo(t.Context(), c, Options{Backup: backup})
			wantAll(t, fmt.Sprint(err), want)
		})
	}
}
