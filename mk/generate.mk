# The generator is run at a pinned version rather than required in go.mod, which keeps it out of `go install`.
CONTROLLER_GEN ?= go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0
BGPPEER_CRD := manifests/crds/metallb.io_bgppeers.yaml

.PHONY: generate generate-crds

# Other files add their own `generate::` rules, and may depend on generate-crds.
generate:: generate-crds ## Write the generated files again: deep copies, CRDs and manifests

# controller-gen has no marker for conversion. Without this setting, MetalLB's conversion webhook could outlive an
# apply over its CRD.
generate-crds:
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:dir=manifests/crds
	awk '{ print } $$0 == "spec:" { print "  conversion:\n    strategy: None" }' $(BGPPEER_CRD) > $(BGPPEER_CRD).new
	mv $(BGPPEER_CRD).new $(BGPPEER_CRD)
