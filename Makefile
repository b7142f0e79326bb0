LDFLAGS = -s -w -X github.com/fairlead-lb/fairlead/internal/version.stamped=$(VERSION)

# Each of these two would otherwise give a build cache of its own, and a cold build takes minutes.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(GOFLAGS)) -trimpath

# A lab mostly waits, so more of them than there are cores can run at once.
LABS ?= 4

WITH_TOOLS = tools=$$(hack/tools kubectl helm promtool) && PATH="$$tools:$$PATH"
# make vet runs go vet. From cold, go test would spend minutes on vetting before the first test starts.
GO_TEST = go test -vet=off

.DEFAULT_GOAL := help
.PHONY: help build test test-unit test-lab test-slow test-kernel lint vet demo bench bench-sim

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/fairlead, bin/lbcontroller and bin/lbspeaker
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

test: test-unit test-lab ## Get what the tests need, and run the unit, property and lab tests

test-unit: ## Run the unit and property tests
	$(WITH_TOOLS) $(GO_TEST) $$(go list ./... | grep -vE '/e2e/(scenarios/|kernel)')

test-lab: ## Run the scenarios in the lab; ARGS='-run NAME -v' picks some, AGAINST=eb7e19e runs them on a git revision
	LABS=$(LABS) hack/scenarios $(ARGS)

test-slow: ## Run the scenarios that are too slow for CI: those named TestSlow…
	hack/tools ansible prometheus >/dev/null
	LABS=$(LABS) hack/scenarios -run '^TestSlow' -timeout 2h $(ARGS)

# The wrapper boots a full kernel on a machine whose own lacks these. It sets itself up when it is first used.
KERNEL_WRAPPER ?= $(abspath $(wildcard ../shared/stock-kernel/run))

test-kernel: ## Test VLANs, bonds, a VRF and IPVS, which need a distribution's kernel
	$(KERNEL_WRAPPER) true
	$(GO_TEST) -count=1 -timeout 45m -v ./e2e/kernel -wrapper='$(KERNEL_WRAPPER)' $(ARGS)

# The linter's cache keeps the paths of the files that it saw first. Shared with a checkout that has since been deleted,
# it reports that checkout's files, and cannot read their exemptions.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: ## Run golangci-lint on all code
	tools=$$(hack/tools golangci-lint) && "$$tools/golangci-lint" run ./...

vet: ## Type-check all code with go vet
	go vet -tags kind ./...

demo: ## Serve a Service on a private LAN, power off its node and move it; ARGS=--shell stays in a shell on the client
	@go run ./e2e/demo $(ARGS)

bench: ## Measure Fairlead, keepalived and MetalLB in the lab; ARGS=--help lists the options
	@go run ./e2e/bench $(ARGS)

bench-sim: ## Count frames and API writes for up to 200 nodes, in the election's simulator
	go test -run '^$$' -bench Load -benchtime 1x ./internal/layer2/election

include $(wildcard mk/*.mk)
