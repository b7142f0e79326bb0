package cli

import (
	"strings"
	"testing"
)

func TestControlPlaneRefusesBadFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                       "--address is missing",
		"--address=10.0.0.40/24":                 `"10.0.0.40/24" is not an address`,
		"--address=10.0.0.40:6443":               "with no port or prefix length",
		"--address=127.0.0.1":                    `"127.0.0.1" is not an address`,
		"--address=fe80::40%eth0":                "is not an address",
		"--address=fd00::40 --server-port=0":     "cannot be 0",
		"--address=fd00::40 --node-name=a/b":     `the name "a/b"`,
		"--address=fd00::40 --health-url=readyz": `--health-url "readyz" is not a URL`,
		"--address=fd00::40 --metrics-port=6443": "port 6443 is the API server's",
		"--address=fd00::40 --log-level=loud":    `--log-level "loud"`,
	} {
		cmd := controlPlaneCommand()
		if err := cmd.ParseFlags(strings.Fields("--node-name=birch " + flags)); err != nil {
			t.Fatal(err)
		}
		if err := cmd.RunE(cmd, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %q the error is %v; want %q", flags, err, want)
		}
	}
}
