package config

import (
	"strings"
	"testing"
)

func TestDHCPEntries(t *testing.T) {
	for text, want := range map[string]string{
		"dhcp":            "dhcp (up to 16 leases)",
		" DHCP\r":         "dhcp (up to 16 leases)",
		"dhcp: max = 032": "dhcp:max=32 (up to 32 leases)",
		"dhcp:max=0":      "allow 1 to 128 leases",
		"dhcp:max=129":    "allow 1 to 128 leases",
		"dhcp6":           `write "dhcp" for up to 16 IPv4 leases`,
		"dhpc":            `write "dhcp"`,
		"dhcp+32":         `as in "dhcp:max=32"`,
	} {
		entry, _, invalid := ParseEntry(text)
		if invalid == nil && entry.String() != want {
			t.Errorf("%q is %s, want %s", text, entry, want)
		} else if invalid != nil && !strings.Contains(invalid.Message(), want) {
			t.Errorf("%q: %s; want %s", text, invalid.Message(), want)
		}
	}
}
