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
		{"--namespace=Metal_LB", `"Metal_LB" is no namespace name`, exitMisuse},
		{"--lb-class=two,words", `"two,words" is not a class`, exitMisuse},
		{"--log-level=loud", "use debug, info, warn or error", exitMisuse},
		{"--health-probe-port=70000", "70000", exitMisuse},
		{"--port=17472", "give each its own", exitMisuse},
		{"--pprof-bind-address=6060", "like 127.0.0.1:6060", exitMisuse},
		{"--metrics-secure --tls-min-version=VersionTLS10", "use VersionTLS12 or VersionTLS13", exitMisuse},
		{"--metrics-secure --tls-cipher-suites=TLS_RSA_WITH_RC4_128_SHA", "unknown or insecure", exitMisuse},
		{"--metrics-secure --tls-curve-preferences=round", "X25519", exitMisuse},
		{
			"--metrics-secure --tls-curve-preferences=29,CurveP256 " +
				"--tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", absent, exitProblems,
		},
		{
			"-port=9120 --webhook-mode enabled --disable-cert-rotation --webhook-http2=false -deployment=controller",
			absent, exitProblems,
		},
		{"--log-level=none", absent, exitProblems},
	} {
		args := append([]string{"controller", "--kubeconfig=" + absent}, strings.Fields(tt.flag)...)
		if code, _, stderr := runLine(t, "", args...); code != tt.code || !strings.Contains(stderr, tt.words) {
			t.Errorf("%s: exit code %d, and %s", tt.flag, code, stderr)
		}
	}
}
