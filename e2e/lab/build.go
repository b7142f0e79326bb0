package lab

import (
	"os"
	"os/exec"
	"path/filepath"
)

// A Build is one version of Fairlead, as the paths of its binary and of its manifest.
type Build struct{ Binary, Manifest string }

// The git revisions of releases 0.1.0 and 0.2.0.
const (
	FirstRelease = "eb7e19e"
	LastRelease  = "452d47e"
)

// againstVariable names a git revision that labs run in place of the checkout, to show that a test fails there.
const againstVariable = "FAIRLEAD_LAB_AGAINST"

// builtBinary is kept apart from the one that make build stamps, so that neither build undoes the other.
const builtBinary = "bin/lab/fairlead"

// Checkout is the build of the working tree.
func Checkout() Build { return Build{Path(builtBinary), Path("manifests/fairlead.yaml")} }

// RevisionTool is the name, for Main or Isolate, under which hack/tools builds a git revision.
func RevisionTool(revision string) string { return "fairlead@" + revision }

// Revision is the build of a git revision whose RevisionTool was given to Main or Isolate.
func Revision(t T, revision string) Build {
	t.Helper()
	binary, err := exec.LookPath(RevisionTool(revision))
	if err == nil {
		binary, err = filepath.EvalSymlinks(binary)
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	return Build{binary, filepath.Join(filepath.Dir(binary), "fairlead.yaml")}
}

func defaultBuild(t T) Build {
	if revision := os.Getenv(againstVariable); revision != "" {
		return Revision(t, revision)
	}
	return Checkout()
}
