// Package version says which Fairlead this is.
package version

import (
	"runtime/debug"
	"strings"
)

// Release is the version that make image and make dist give a checkout, and the tag in the committed manifests.
const Release = "v0.3.0"

// LocalRepository is the name of an image that is built from a checkout and loaded on the nodes.
const LocalRepository = "localhost/fairlead"

// The linker sets these in a release build.
var (
	stamped    string
	repository = LocalRepository
)

// ImageRepository returns the name, without a tag, of the image that goes with this binary.
func ImageRepository() string { return repository }

// String returns the version that the build stamped, else the module version that go install recorded, else "dev".
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

// ImageTag returns the tag of the image that goes with this binary.
func ImageTag() string {
	if stamped != "" {
		return Tag(stamped)
	}
	// Only a downloaded module has a sum. A build from a checkout goes with what make image builds there.
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Sum != "" {
		return Tag(info.Main.Version)
	}
	return Release
}

// Tag turns a version into an image tag, which cannot hold the plus sign of build metadata.
func Tag(version string) string {
	return strings.ReplaceAll(version, "+", "_")
}
