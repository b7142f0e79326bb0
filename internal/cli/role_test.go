package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestRoleRefusesWhatCouldNeverWork(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for _, tt := range []struct {
		flag, words string
		code        int
	}{
		{"--namespace=Metal_LB", `"Metal_LB" is not a namespace's name`, exitMisuse},
		{"--lb-class=two words", `"two words" is not a class`, exitMisuse},
		{"--log-level=loud", "use debug, info, warn or error", exitMisuse},
		{"--health-probe-port=70000", "70000", exitMisuse},
		{"--log-level=none", absent, exitProblems},
	} {
		if code, _, stderr := runLine(t, "", "controller", "--kubeconfig="+absent, tt.flag); code != tt.code || !strings.Contains(stderr, tt.words) {
			t.Errorf("%s: exit code %d, and %s", tt.flag, code, stderr)
		}
	}
}
