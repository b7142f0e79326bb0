.PHONY: e2e-kind bench-kind kind

# BIRD is in sbin, which an ordinary user's PATH lacks.
e2e-kind: ## Test installing, upgrading and replacing on kind
	PATH="$$PATH:/usr/sbin" $(GO_TEST) -tags kind -count=1 -timeout 20m -v ./e2e/kind $(ARGS)

bench-kind: ## Measure, on kind, the time from the apply to the first served request
	$(GO_TEST) -tags kind -timeout 20m -run '^$$' -bench . -benchtime 5x ./e2e/kind

kind: build ## Leave a kind cluster running, with Fairlead and a pool
	$(MAKE) image PLATFORMS=linux/$$(go env GOHOSTARCH)
	e2e/kind/up
