package main

import (
	"os"
	"strings"
	"testing"
)

func TestReferenceIsCurrent(t *testing.T) {
	t.Chdir("../..")
	t.Setenv("NODE_NAME", "birch")
	want, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(target); err != nil || string(got) != want {
		t.Errorf("%s is out of date: run make generate, or go run ./hack/reference", target)
	}
	// One of each, since a reader of the source that found nothing would also be current.
	for _, name := range []string{
		"`serviceAllocation.priority`", "`status.links[].mac`", "`metallb.io/address-pool`", "`fairlead.io/config`",
		"`--probe-interval DURATION` | `50ms`", "`--ml-labels`", "`NotAdvertised`", "`WirelessLink`", "`metallb_bgp_session_up`",
	} {
		if !strings.Contains(want, name) {
			t.Errorf("the reference lacks %s", name)
		}
	}
}
