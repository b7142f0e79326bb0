// Package manifests embeds the sources of every way to install Fairlead. The Helm chart's templates are the one
// description of the workloads and their permissions; internal/cli/install renders them without Helm.
package manifests

import "embed"

// Sources holds the chart's values and templates, the CRDs, and the parts that only the plain manifests have.
//
//go:embed chart/values.yaml chart/templates/config.yaml chart/templates/rbac.yaml
//go:embed chart/templates/controller.yaml chart/templates/speaker.yaml crds/*.yaml parts/*.yaml
var Sources embed.FS
