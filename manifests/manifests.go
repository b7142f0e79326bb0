// Package manifests embeds the sources of every way to install Fairlead. The Helm chart's templates are the one
// description of the workloads and their permissions; internal/cli/install renders them without Helm.
package manifests

import "embed"

// Sources holds the chart, the CRDs, and the parts that only the plain manifests have.
//
//go:embed all:chart crds/*.yaml parts/*.yaml
var Sources embed.FS
