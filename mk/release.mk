.PHONY: generate-manifests

generate:: generate-manifests

generate-manifests: generate-crds
	go run ./hack/manifests
