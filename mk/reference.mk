.PHONY: generate-reference

generate:: generate-reference

generate-reference: generate-crds
	go run ./hack/reference
