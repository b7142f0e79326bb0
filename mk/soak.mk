SEED ?= $(shell date +%s)
DURATION ?= 5m
FUZZTIME ?= 2m

# The packages that start goroutines.
CONCURRENT = $(sort $(dir $(shell grep -rlE --include='*.go' --exclude='*_test.go' '^\s*go \w|\.Go\b' ./internal)))

# With no optimization and no debug information, the second build of everything takes far less time.
QUICK_RACE = -race -gcflags='all=-N -l -dwarf=false'

SOAK = $(GO_TEST) -count=1 -timeout 0 -run '^TestSlowSoak$$' -v ./e2e/scenarios/soak \
  -soak.seed=$(SEED) -soak.only='$(ONLY)' -soak.logs='$(CURDIR)/bin/soak'

.PHONY: test-random soak race race-unit race-compile fuzz

# packages_with lists the packages whose tests have a text in them.
packages_with = $(sort $(dir $(shell grep -rlF --include='*_test.go' '$(1)' ./internal)))

test-random: ## Run the property tests and the simulator on new cases; SEED= repeats a run
	$(WITH_TOOLS) $(GO_TEST) $(call packages_with,pgregory.net/rapid) -rapid.seed=$(SEED) -rapid.checks=1000
	$(GO_TEST) -timeout 0 $(call packages_with,"sim.seed") -sim.seed=$(SEED) -sim.runs=100

soak: ## Run faults and churn in the lab for DURATION (5m); SEED= repeats a run, ONLY=etcd picks faults by name
	$(SOAK) -soak.duration=$(DURATION)

race-unit: ## Run the race detector on the packages that start goroutines (needs a C compiler)
	$(WITH_TOOLS) CGO_ENABLED=1 $(GO_TEST) $(QUICK_RACE) $(CONCURRENT)

# This fills the build cache for race-unit, and links and runs nothing.
race-compile:
	CGO_ENABLED=1 go list $(QUICK_RACE) -export -deps -test $(CONCURRENT) >/dev/null

race: race-unit ## Also run it on the roles, through each of the soak's faults
	CGO_ENABLED=1 go build -race -o bin/race/fairlead ./cmd/fairlead
	$(SOAK) -soak.binary='$(CURDIR)/bin/race/fairlead'

# go test runs one fuzzer at a time. By default it would spend up to a minute shortening each input that it keeps.
fuzz: ## Run each fuzzer for FUZZTIME (2m); ARGS='-parallel 1' spares the other cores
	@failed=; fuzzers=$$(grep -rHo --include='*_test.go' '^func Fuzz\w*' internal | sed 's/func //' | sort); \
	for found in $$fuzzers; do \
	  package=./$$(dirname "$${found%:*}") name=$${found#*:}; \
	  echo "== $$package $$name"; \
	  go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x $(ARGS) "$$package" || \
	    failed="$$failed $$name"; \
	done; \
	[ -z "$$failed" ] || { echo "Failed:$$failed" >&2; exit 1; }
