export CGO_ENABLED := 0
export GOFLAGS += -trimpath
# The cache holds absolute paths, so one that two checkouts share reports on the other's files.
export GOLANGCI_LINT_CACHE ?= $(abspath bin/lint-cache)

VERSION := $(shell sed -n 's/^appVersion: //p' charts/warren/Chart.yaml)
IMAGE ?= warren:$(VERSION)
# What test-e2e upgrades to. Another name for a local image is enough to make the pods roll.
NEXT_IMAGE ?= docker.io/library/$(IMAGE)
CLIENT_IMAGE ?= warren-e2e-client:$(VERSION)
CONTAINER_TOOL ?= docker
PLATFORMS ?= $(shell go env GOOS)/$(shell go env GOARCH)
PACKAGES ?= ./...
# Every package that starts goroutines, and the tests that have real clients at work side by side.
RACE_SLOW ?= ./broker ./controllers ./cmd/warren/internal/cli ./bench/... ./hack/sandbox
RACE_PACKAGES ?= ./internal/brokerclient $(RACE_SLOW) \
	$(addprefix ./broker/internal/,cluster/... engine/... management metrics protocol/... store/...) ./test/cluster
# Go's race detector can crash when two threads fire a synctest bubble's timers (https://go.dev/issue/78156), so these get one.
# It goes by the order of events and not by their timing, so it still finds races.
SYNCTEST_PACKAGES = $(shell go list -f '{{range .TestImports}}{{if eq . "testing/synctest"}}{{$$.ImportPath}}{{end}}{{end}}' $(RACE_PACKAGES))
# Exhaustive simulations that take minutes under the race detector. Other tests run the same goroutines.
# The detector also has sync.Pool drop items at random, which adds allocations.
RACE_SKIP ?= AnyMixOfFaults|PowerCut|AFlippedBit|WhatAMessageAllocates
FUZZTIME ?= 30s

# Each tool is installed on first use, in a folder named for its version.
TOOLS := bin/tools
GOLANGCI_LINT := $(TOOLS)/golangci-lint/2.12.2/bin/golangci-lint
HELM := $(TOOLS)/helm/4.2/bin/helm
ifeq ($(KUBEBUILDER_ASSETS),)
KUBERNETES := $(TOOLS)/kubernetes/1.34/bin/kubectl
export KUBEBUILDER_ASSETS := $(abspath $(dir $(KUBERNETES)))
endif

.PHONY: help tools build run test test-race test-rabbitmq test-faults test-upgrade test-e2e fuzz bench generate verify lint lint-go lint-chart lint-web image client-image released-image dist clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-13s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

tools: $(KUBERNETES) $(HELM) ## Install what the tests run. Without Helm, those of the chart are skipped

build: ## Build the programs into bin/
	go build -o bin/ ./cmd/...

run: $(KUBERNETES) ## Run an API server, the operator, a broker and the samples here, until Ctrl-C
	@echo "Building Warren. The first time takes a few minutes."
	@go build -o bin/ ./cmd/... ./hack/sandbox
	@exec bin/sandbox

test: $(KUBERNETES) ## Run the tests of PACKAGES (all by default)
	go test $(PACKAGES)

test-race: $(KUBERNETES) ## Run the tests of RACE_PACKAGES under the race detector (needs a C compiler)
	CGO_ENABLED=1 go test -race -skip '$(RACE_SKIP)' $(filter-out $(SYNCTEST_PACKAGES),$(shell go list $(RACE_PACKAGES)))
	CGO_ENABLED=1 go test -race -skip '$(RACE_SKIP)' -cpu 1 $(SYNCTEST_PACKAGES)

test-rabbitmq: $(KUBERNETES) ## Run the tests of the operator and of migration against RabbitMQ (needs micromamba)
	go run ./bench/broker/withrabbitmq go test -count 1 ./controllers
	go run ./bench/broker/withrabbitmq go test -count 1 ./cmd/warren/integration -run 'AnImported|ALiveMigration'

FAULTS ?= 30

test-faults: ## Put a cluster of real processes through FAULTS kills, partitions and damaged files, and large messages (needs root)
	go test -tags faults -count 1 -timeout 0 -v ./test/cluster -run 'ThroughFaults|CheckerFails|MemoryLimit|Heals' -faults $(FAULTS)

# The commit of the last release.
RELEASED ?= a7d9d4a
RELEASED_IMAGE ?= warren:$(RELEASED)
RELEASED_BROKER ?= bin/released/$(RELEASED)/warren-broker

bin/released/%/warren-broker:
	source=$$(mktemp -d) && trap 'rm -rf "$$source"' EXIT && git archive $* | tar -x -C "$$source" && \
		go build -C "$$source" -o '$(abspath $@)' ./cmd/warren-broker

test-upgrade: $(RELEASED_BROKER) ## Upgrade a cluster under load, node by node, from the commit RELEASED
	go test -count 1 -v ./test/cluster -run RollingUpgrade -released '$(abspath $(RELEASED_BROKER))'

test-e2e: ## Install, route, scale, upgrade and uninstall on the cluster KUBE_CONTEXT, which has IMAGE, CLIENT_IMAGE and RELEASED_IMAGE
	$(if $(KUBE_CONTEXT),,$(error Name a cluster that the test may change: make test-e2e KUBE_CONTEXT=kind-kind))
	go test -tags e2e -count 1 -timeout 20m -v ./test/e2e -context '$(KUBE_CONTEXT)' -image '$(IMAGE)' -next-image '$(NEXT_IMAGE)' -client-image '$(CLIENT_IMAGE)' \
		-released '$(RELEASED)' -released-image '$(RELEASED_IMAGE)'

fuzz: $(KUBERNETES) ## Run every fuzzer for FUZZTIME
	hack/fuzz.sh $(FUZZTIME)

bench: $(KUBERNETES) ## Measure the broker beside RabbitMQ and NATS, then the operator, and write the manual's table
	mkdir -p bin && rm -f bin/bench.json
	go run ./bench/broker -results bin/bench.json -groups manual
	go run ./bench/operator -results bin/bench.json
	go run ./bench/broker -results bin/bench.json -render -manual docs/reference/performance.md -chart docs/images/performance.svg

generate: ## Regenerate code, CRDs, RBAC, the chart's copies and the manual's reference
	go generate ./...
	hack/list-kinds.sh
	rm -f charts/warren/crds/* charts/warren/files/*
	cp config/crd/bases/*.yaml charts/warren/crds/
	cp config/rbac/*role.yaml charts/warren/files/
	go build -o bin/ ./cmd/...
	go run ./hack/reference

verify: generate ## In a clean checkout, check that generated files and go.mod are current
	@test -z "$$(git status --porcelain)" || { git status --short; echo "Run make generate and commit the result."; exit 1; }
	go mod tidy -diff

lint: lint-go lint-chart lint-web ## Lint the Go code, the chart and the web page (the last needs Node.js)

lint-go: $(GOLANGCI_LINT)
	go vet -tags e2e ./...
	$(GOLANGCI_LINT) run

lint-chart: $(HELM)
	$(HELM) lint --strict charts/warren
	$(HELM) lint --strict charts/warren --values test/chart/every-option.yaml

lint-web: $(wildcard broker/internal/web/tsconfig.json)
	$(if $^,npx --yes --package typescript@5.9.3 tsc --noEmit --project $^)

image: ## Build the container image IMAGE
	$(CONTAINER_TOOL) build --tag '$(IMAGE)' .

client-image: ## Build CLIENT_IMAGE, the client of test-e2e
	$(CONTAINER_TOOL) build --tag '$(CLIENT_IMAGE)' --file test/e2e/client/Dockerfile .

released-image: ## Build RELEASED_IMAGE, from which test-e2e upgrades
	git archive $(RELEASED) | $(CONTAINER_TOOL) build --tag '$(RELEASED_IMAGE)' -

dist: $(HELM) $(KUBERNETES) ## Build archives for PLATFORMS, and the chart and install manifest for IMAGE, into dist/
	PATH="$(abspath $(dir $(HELM))):$$KUBEBUILDER_ASSETS:$$PATH" hack/dist.sh '$(VERSION)' '$(IMAGE)' $(PLATFORMS)

clean: ## Remove what was built and installed
	rm -rf bin dist

ifneq ($(shell command -v micromamba),)
conda-install = micromamba create --yes --quiet --prefix "$(abspath $(@D)/..)" --channel conda-forge $(1)

$(TOOLS)/golangci-lint/%/bin/golangci-lint:
	$(call conda-install,golangci-lint=$*)

$(TOOLS)/helm/%/bin/helm:
	$(call conda-install,kubernetes-helm=$*)

$(TOOLS)/kubernetes/%/bin/kubectl:
	$(call conda-install,kubernetes-server=$* kubernetes-client=$* etcd)
else
go-install = GOBIN="$(abspath $(@D))" go install $(1)

$(TOOLS)/golangci-lint/%/bin/golangci-lint:
	$(call go-install,github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*)

$(TOOLS)/helm/%/bin/helm:
	$(call go-install,helm.sh/helm/v4/cmd/helm@v$*)

$(TOOLS)/kubernetes/%/bin/kubectl:
	assets=$$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3 use $* --print path) && \
		mkdir -p $(@D) && ln -sf "$$assets"/* $(@D)
endif
