RELEASE_VERSION := $(shell sed -n 's/^const Release = "\(.*\)"$$/\1/p' internal/version/version.go)
VERSION ?= $(RELEASE_VERSION)
DIST ?= dist

# With no PLATFORMS, every supported one is built. IMAGE is the name that the chart, the manifests and the command
# line give the image. URL is the repository's web page.
RELEASE = go run ./hack/release -version='$(VERSION)' -platforms='$(PLATFORMS)' -out='$(DIST)' -url='$(URL)' \
	$(if $(IMAGE),-repository='$(IMAGE)')
NEED_IMAGE = $(if $(IMAGE),,$(error Name your registry: make $@ IMAGE=registry.example.com/fairlead))
WITH_HELM = tools=$$(hack/tools helm) && PATH="$$tools:$$PATH"

.PHONY: image push push-chart dist release github-release generate-manifests

image: ## Write image tarballs to dist/, with no Docker (PLATFORMS=linux/amd64 for just one; VERSION=, IMAGE=)
	$(RELEASE) image

push: ## Push a multi-platform image: make push IMAGE=registry.example.com/fairlead
	$(NEED_IMAGE)
	$(RELEASE) push

push-chart: ## Push the chart for that image to oci://IMAGE/charts/fairlead
	$(NEED_IMAGE)
	$(WITH_HELM) $(RELEASE) push-chart

dist: ## Write the archives, the manifests, the chart, their checksums and, given URL=, a krew manifest to dist/
	$(RELEASE) dist

release: ## Do dist, push and push-chart: make release IMAGE=registry.example.com/fairlead URL=WEB-PAGE
	$(NEED_IMAGE)
	$(WITH_HELM) $(RELEASE) dist push push-chart

# A version with a dash, such as v0.3.0-rc.1, is a pre-release.
github-release: ## Make the GitHub release of the tag VERSION, with the files of the last make dist (needs gh)
	gh release create '$(VERSION)' --verify-tag --generate-notes $(if $(findstring -,$(VERSION)),--prerelease) \
		'$(DIST)/SHA256SUMS' $$(awk '{ print "$(DIST)/" $$2 }' '$(DIST)/SHA256SUMS')

generate:: generate-manifests

generate-manifests: generate-crds
	go run ./hack/manifests chart
	go run ./hack/manifests plain
