package version

import "testing"

func TestTag(t *testing.T) {
	for version, want := range map[string]string{
		"v0.1.0":                               "v0.1.0",
		"v0.1.1-0.20260102030405-0123456789ab": "v0.1.1-0.20260102030405-0123456789ab",
		"v0.1.1-0.20260102030405-0123456789ab+dirty": "v0.1.1-0.20260102030405-0123456789ab_dirty",
	} {
		if got := Tag(version); got != want {
			t.Errorf("Tag(%q) = %q, want %q", version, got, want)
		}
	}
}
