SHELL := bash
GO ?= go
BUILD := -ldflags '-s -w'

# $(call with,SET) starts a command with that set of scripts/install-tools on PATH.
with = tools=$$(scripts/install-tools $(1)) && export PATH="$$tools:$$PATH" &&

.PHONY: build install test lint demo e2e e2e-gitops corpus bench docs snapshot clean help

build: ## Build bin/crdsplit
	$(GO) build $(BUILD) -o bin/crdsplit ./cmd/crdsplit

install: ## Install crdsplit into GOBIN
	$(GO) install $(BUILD) ./cmd/crdsplit

test: ## Run the tests that need only Go
	$(GO) test ./...

lint: ## Check the Go code, go.mod and the scripts
	$(GO) vet -tags e2e,gitops ./...
	$(GO) mod tidy -diff
	$(call with,lint) golangci-lint run ./...
	$(call with,lint) shellcheck .ci/run scripts/*

demo: build ## Mirror the example charts to an embedded registry
	@$(GO) run ./internal/demo

e2e: ## Test with real Helm, kube-apiserver and registry; CORPUS=DIR adds real charts, RUN=REGEXP picks tests
	$(call with,e2e lint) CORPUS="$(abspath $(CORPUS))" $(GO) test -tags e2e -count=1 -parallel 4 -timeout 40m -run '$(value RUN)' ./e2e $(TESTFLAGS)

e2e-gitops: ## Test with real Flux and Argo CD, which the first run builds; RUN=REGEXP picks tests
	$(call with,e2e gitops) built=$$(scripts/build-gitops) && GITOPS="$$built" \
		$(GO) test -tags e2e,gitops -count=1 -parallel 6 -timeout 40m -run '$(or $(value RUN),^TestGitOps)' ./e2e $(TESTFLAGS)

corpus: build ## Split and verify every .tgz in CORPUS=DIR
	@scripts/check-corpus bin/crdsplit "$(CORPUS)"

bench: ## Run the benchmarks
	$(GO) test -run '^$$' -bench . -benchmem ./...

docs: ## Generate the command reference in docs/reference
	$(GO) test ./cmd/crdsplit -run '^TestReference$$' -update

snapshot: ## Build the release archives into dist/ without publishing
	$(call with,release) goreleaser release --snapshot --clean --skip=ko

clean: ## Remove what was built
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-11s %s\n", $$1, $$2 }' Makefile
