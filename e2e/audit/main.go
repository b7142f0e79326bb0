// Command audit checks, after all the scenarios have run, that the manifest grants nothing that the roles did not use.
// That they were denied nothing is checked as each lab ends, so that the test in which it happened fails.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: audit MANIFEST SUITE-FOLDER")
		os.Exit(2)
	}
	if err := audit(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL: the audit of the whole suite:", err)
		os.Exit(1)
	}
}

func audit(manifest, suite string) error {
	grants, err := lab.Grants(manifest)
	if err != nil {
		return err
	}
	requests, err := lab.RecordedRequests(suite)
	if err != nil {
		return err
	}
	var unused []string
	for _, g := range grants {
		if !slices.ContainsFunc(requests, g.UsedBy) {
			unused = append(unused, g.String())
		}
	}
	if len(unused) > 0 {
		return fmt.Errorf("no test used these permissions; test them, or take them out of the manifest:\n%s",
			strings.Join(unused, "\n"))
	}
	fmt.Printf("audit: %d requests used all %d permissions, and none was denied\n", len(requests), len(grants))
	return nil
}
