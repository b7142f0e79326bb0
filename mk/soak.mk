SEED ?= $(shell date +%s)
DURATION ?= 5m
FUZZTIME ?= 2m

# The packages that start goroutines, or whose state several share.
CONCURRENT = bgp bgp/bfd bgp/gobgp cli/diagnose controller kube layer2 monitor speaker

SOAK = go test -count=1 -timeout 0 -run '^TestSoak$$' -v ./e2e/scenarios/soak -soak.seed=$(SEED) -soak.only='$(ONLY)' -soak.logs='$(CURDIR)/bin/soak'

.PHONY: soak race fuzz

soak: ## Run faults and churn in the lab for DURATION (5m); SEED= repeats a run, ONLY=etcd picks faults by name
	$(SOAK) -soak.duration=$(DURATION)

# The roles' loops have few unit tests, so the detector also watches them through each fault.
race: ## Run the race detector on the concurrent packages, and on the roles in a short soak (needs a C compiler)
	CGO_ENABLED=1 go test -race $(addprefix ./internal/,$(CONCURRENT))
	CGO_ENABLED=1 go build -race -o bin/race/fairlead ./cmd/fairlead
	$(SOAK) -soak.binary='$(CURDIR)/bin/race/fairlead'

# go test runs one fuzzer at a time. By default it would spend up to a minute shortening each input that it keeps.
fuzz: ## Run each fuzzer for FUZZTIME (2m); ARGS='-parallel 1' spares the other cores
	@failed=; for found in $$(grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' internal | sed 's/func //' | sort); do \
	  package=./$$(dirname "$${found%:*}") name=$${found#*:}; \
	  echo "== $$package $$name"; \
	  go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x $(ARGS) "$$package" || failed="$$failed $$name"; \
	done; \
	[ -z "$$failed" ] || { echo "Failed:$$failed" >&2; exit 1; }
