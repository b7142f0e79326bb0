package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// shell runs a script outside the checkout, which it knows as $CHECKOUT, and returns the folder that it ran in.
func shell(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "CHECKOUT="+lab.Path("."), "ARCH="+runtime.GOARCH)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return cmd.Dir
}

// mustInstallAndServe checks that a binary knows its version, and that its manifest and both its roles work.
func mustInstallAndServe(t *testing.T, binary, versionPattern string) *lab.Lab {
	l := lab.New(t, lab.Nodes(1), lab.NoInstall(), lab.Binary(binary))
	version := strings.Fields(l.Fairlead("version"))[1]
	if !regexp.MustCompile(versionPattern).MatchString(version) {
		t.Errorf("the version is %s, want %s", version, versionPattern)
	}
	l.Apply(l.Fairlead("manifests", "--pool", "10.77.0.240-250"))
	image := l.Kubectl("-n", "metallb-system", "get", "daemonset/speaker", "-o", "jsonpath={..image}")
	if image != "localhost/fairlead:"+version {
		t.Errorf("fairlead %s installs %s", version, image)
	}
	l.StartRoles()
	web := l.Service("web", lab.IPv4Only())
	web.WaitReady()
	l.Client.Fetch(web)
	return l
}

func TestInstalledFromAnArchive(t *testing.T) {
	t.Parallel()
	dir := shell(t, `
go run -C "$CHECKOUT" ./hack/release -out "$PWD" -version v1.2.3 -platforms "linux/$ARCH" dist
sha256sum --check SHA256SUMS
tar -xzf "fairlead-v1.2.3-linux-$ARCH.tar.gz"
test -s LICENSE`)
	l := mustInstallAndServe(t, filepath.Join(dir, "fairlead"), `^v1\.2\.3$`)

	// Only a release can tell that it is not the cluster's.
	l.Nodes[0].Speaker.Stop()
	l.Kubectl("-n", l.Namespace, "patch", "speaker/birch", "--type=merge", "-p", "status: {version: v1.3.0}")
	l.WaitFindings(`VersionSkew .*the speakers run v1.3.0 and this command is v1.2.3`)
}

func TestSlowInstalledByGoInstall(t *testing.T) {
	t.Parallel()
	// The module cache stands in for the proxy, and a new one takes the download, so that the user's own stays clean.
	dir := shell(t, `
export GIT_CONFIG_GLOBAL="$PWD/gitconfig"
git config --global user.name test
git config --global user.email test@example.com
git config --global "url.file://$PWD/origin.insteadOf" https://github.com/fairlead-lb/fairlead
git init --quiet --initial-branch main origin
(cd "$CHECKOUT" && cp -R go.mod go.sum api cmd internal manifests "$OLDPWD/origin")
git -C origin add .
git -C origin commit --quiet --message source
GOPROXY="file://$(go env GOMODCACHE)/cache/download" GONOPROXY=github.com/fairlead-lb GOSUMDB=off \
  GOMODCACHE="$PWD/modules" GOBIN="$PWD" \
  go install -modcacherw -trimpath github.com/fairlead-lb/fairlead/cmd/fairlead@main`)
	mustInstallAndServe(t, filepath.Join(dir, "fairlead"), `^v0\.0\.0-\d{14}-[0-9a-f]{12}$`)
}
