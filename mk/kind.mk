.PHONY: e2e-kind e2e-kind-slow bench-kind kind

# BIRD is in sbin, which an ordinary user's PATH lacks.
KIND_TEST = PATH="$$PATH:/usr/sbin" $(GO_TEST) -tags kind -count=1 -timeout 20m -v ./e2e/kind

e2e-kind: ## Test installing, draining, upgrading and replacing on kind
	$(KIND_TEST) -skip '^TestSlow' $(ARGS)

e2e-kind-slow: ## Test the playbook, a release, migrate and kubeadm on kind, which are too slow for CI
	hack/tools ansible >/dev/null
	$(KIND_TEST) -run '^TestSlow' $(ARGS)

bench-kind: ## Measure, on kind, the time from the apply to the first served request
	$(GO_TEST) -tags kind -timeout 20m -run '^$$' -bench . -benchtime 5x ./e2e/kind

kind: build ## Leave a kind cluster running, with Fairlead and a pool
	$(MAKE) image PLATFORMS=linux/$$(go env GOHOSTARCH)
	e2e/kind/up
