package kube

import (
	"testing"
)

func TestIdentityIsUniqueAndOutlastsARestart(t *testing.T) {
	first, freeFirst := reserveIdentity(t.Context())
	second, freeSecond := reserveIdentity(t.Context())
	defer freeSecond()
	freeFirst()
	restarted, free := reserveIdentity(t.Context())
	defer free()
	if first == second || restarted != first {
		t.Errorf("the identities are %s and %s, and %s after the first restarted", first, second, restarted)
	}
}
