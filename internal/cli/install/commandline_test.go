package install

import (
	"strings"
	"testing"
)

func TestCommandLineValue(t *testing.T) {
	for args, want := range map[string]string{
		"--lb-class=a": "a", "-lb-class=a": "a", "--lb-class a": "a", "--lb-class=a --lb-class=b": "b",
		"--lb-class": "", "--lb-classes=a": "", "--x=--lb-class=a": "", "": "",
	} {
		if got := CommandLine(strings.Fields(args)).Value("lb-class"); got != want {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
}

func TestCommandLineEnabled(t *testing.T) {
	for args, want := range map[string]bool{
		"--fast": true, "-fast": true, "--fast=1": true, "--fast false": true, "--fast=false --fast": true,
		"--fast=false": false, "--fast=0": false, "--fast --fast=F": false, "--faster": false, "": false,
	} {
		if got := CommandLine(strings.Fields(args)).Enabled("fast"); got != want {
			t.Errorf("%q: got %t", args, got)
		}
	}
}
