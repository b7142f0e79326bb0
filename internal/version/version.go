// Package version says which Fairlead this is.
package version

import "runtime/debug"

// stamped is set by the linker in a release build.
var stamped string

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
