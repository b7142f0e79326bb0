RELEASE_VERSION := $(shell sed -n 's/^const Release = "\(.*\)"$$/\1/p' internal/version/version.go)
VERSION ?= $(RELEASE_VERSION)

# With no PLATFORMS, every supported one is built.
RELEASE = go run ./hack/release -version='$(VERSION)' $(if $(IMAGE),-repository='$(IMAGE)') -platforms='$(PLATFORMS)'

.PHONY: image push dist generate-manifests

image: ## Write image tarballs to dist/, with no Docker (PLATFORMS=linux/amd64 for just one; VERSION=, IMAGE=)
	$(RELEASE) image

push: ## Push a multi-platform image: make push IMAGE=registry.example.com/fairlead
	$(if $(IMAGE),,$(error Name your registry: make push IMAGE=registry.example.com/fairlead))
	$(RELEASE) push

dist: ## Write archives for Linux, macOS and Windows, and their checksums, to dist/
	$(RELEASE) dist

generate:: generate-manifests

generate-manifests: generate-crds
	go run ./hack/manifests chart
	go run ./hack/manifests plain
