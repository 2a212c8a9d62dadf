version: "2"

run:
  build-tags: [e2e, faults]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars

  exclusions:
    # Errors from Close, Flush, Remove and printing to a terminal. Code that makes data durable checks them anyway.
    presets: [std-error-handling]

  settings:
    errorlint:
      errorf: false # %v is how an error is deliberately kept out of the chain
    nolintlint:
      require-explanation: true
      require-specific: true

    # Which of Warren's packages each folder may import. Tests may import more. A trailing $ means that package alone.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files:
            - ${config-path}/api/**
            - ${config-path}/broker/internal/{bulktls,deque,message,node,stats,web}/**
            - ${config-path}/config/**
            - ${config-path}/internal/{arguments,backupfile,brokerclient}/**
            - "!$test"
          deny: &own-packages
            - pkg: github.com/warrenmq/warren
              desc: imports go one way between Warren's packages; .golangci.yml lists what this folder may use
        no-kubernetes:
          list-mode: lax
          files:
            - ${config-path}/broker/**
            - ${config-path}/cmd/warren-broker/**
            - ${config-path}/internal/brokerclient/**
            - ${config-path}/internal/arguments/**
          deny:
            - {pkg: k8s.io, desc: the broker and its client know nothing of Kubernetes}
            - {pkg: sigs.k8s.io, desc: the broker and its client know nothing of Kubernetes}
            - {pkg: github.com/warrenmq/warren/api, desc: the broker and its client know nothing of Kubernetes}
        controllers:
          list-mode: lax
          files: ["${config-path}/controllers/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/api
            - github.com/warrenmq/warren/controllers
            - github.com/warrenmq/warren/internal/arguments
            - github.com/warrenmq/warren/internal/brokerclient
            - github.com/warrenmq/warren/internal/tenancy
            - github.com/warrenmq/warren/internal/topology
          deny: *own-packages
        workload:
          list-mode: lax
          files: ["${config-path}/controllers/internal/brokers/workload/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/api
            - github.com/warrenmq/warren/controllers/internal/credentials
            - github.com/warrenmq/warren/internal/arguments
          deny: *own-packages
        broker:
          list-mode: lax
          files: ["${config-path}/broker/*.go", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal
            - github.com/warrenmq/warren/internal/arguments
          deny: *own-packages
        protocols:
          list-mode: lax
          files: ["${config-path}/broker/internal/protocol/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal/auth
            - github.com/warrenmq/warren/broker/internal/bulktls
            - github.com/warrenmq/warren/broker/internal/catalog
            - github.com/warrenmq/warren/broker/internal/deque
            - github.com/warrenmq/warren/broker/internal/engine
            - github.com/warrenmq/warren/broker/internal/message
            - github.com/warrenmq/warren/broker/internal/protocol
            - github.com/warrenmq/warren/broker/internal/stats
            - github.com/warrenmq/warren/internal/arguments
          deny: *own-packages
        shovel:
          list-mode: lax
          files: ["${config-path}/broker/internal/shovel/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal/auth
            - github.com/warrenmq/warren/broker/internal/catalog
            - github.com/warrenmq/warren/broker/internal/engine
            - github.com/warrenmq/warren/broker/internal/message
            - github.com/warrenmq/warren/broker/internal/protocol/amqp091
            - github.com/warrenmq/warren/broker/internal/stats
            - github.com/warrenmq/warren/internal/arguments
          deny: *own-packages
        management:
          list-mode: lax
          files: ["${config-path}/broker/internal/management/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal/auth
            - github.com/warrenmq/warren/broker/internal/catalog
            - github.com/warrenmq/warren/broker/internal/engine
            - github.com/warrenmq/warren/broker/internal/management/
            - github.com/warrenmq/warren/broker/internal/message
            - github.com/warrenmq/warren/broker/internal/node
            - github.com/warrenmq/warren/broker/internal/queue
            - github.com/warrenmq/warren/broker/internal/shovel
            - github.com/warrenmq/warren/broker/internal/stats
            - github.com/warrenmq/warren/broker/internal/web
            - github.com/warrenmq/warren/internal/arguments
          deny: *own-packages
        metrics:
          list-mode: lax
          files: ["${config-path}/broker/internal/metrics/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal/auth
            - github.com/warrenmq/warren/broker/internal/engine
            - github.com/warrenmq/warren/broker/internal/node
            - github.com/warrenmq/warren/broker/internal/shovel
            - github.com/warrenmq/warren/broker/internal/stats
            - github.com/warrenmq/warren/broker/internal/store$
          deny: *own-packages
        engine:
          list-mode: lax
          files: ["${config-path}/broker/internal/engine/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal/auth
            - github.com/warrenmq/warren/broker/internal/backup
            - github.com/warrenmq/warren/broker/internal/catalog
            - github.com/warrenmq/warren/broker/internal/deque
            - github.com/warrenmq/warren/broker/internal/dedup
            - github.com/warrenmq/warren/broker/internal/engine/
            - github.com/warrenmq/warren/broker/internal/message
            - github.com/warrenmq/warren/broker/internal/queue
            - github.com/warrenmq/warren/broker/internal/routing
            - github.com/warrenmq/warren/broker/internal/stats
            - github.com/warrenmq/warren/broker/internal/store
            - github.com/warrenmq/warren/internal/arguments
            - github.com/warrenmq/warren/internal/backupfile
          deny: *own-packages
        backup:
          list-mode: lax
          files: ["${config-path}/broker/internal/backup/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal/catalog
            - github.com/warrenmq/warren/broker/internal/message
            - github.com/warrenmq/warren/broker/internal/queue
            - github.com/warrenmq/warren/broker/internal/store
            - github.com/warrenmq/warren/internal/backupfile
          deny: *own-packages
        engine-leaves:
          list-mode: lax
          files: ["${config-path}/broker/internal/{auth,catalog,queue}/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal/catalog
            - github.com/warrenmq/warren/broker/internal/deque
            - github.com/warrenmq/warren/broker/internal/message
            - github.com/warrenmq/warren/broker/internal/stats
            - github.com/warrenmq/warren/broker/internal/store
            - github.com/warrenmq/warren/internal/arguments
          deny: *own-packages
        dedup:
          list-mode: lax
          files: ["${config-path}/broker/internal/dedup/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal/deque
            - github.com/warrenmq/warren/broker/internal/message
            - github.com/warrenmq/warren/broker/internal/queue
            - github.com/warrenmq/warren/broker/internal/store$
            - github.com/warrenmq/warren/internal/arguments
          deny: *own-packages
        routing:
          list-mode: lax
          files: ["${config-path}/broker/internal/routing/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal/message
            - github.com/warrenmq/warren/internal/arguments
          deny: *own-packages
        store:
          list-mode: lax
          files: ["${config-path}/broker/internal/store/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal/message
            - github.com/warrenmq/warren/broker/internal/store/
          deny: *own-packages
        cluster:
          list-mode: lax
          files: ["${config-path}/broker/internal/cluster/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker/internal/bulktls
            - github.com/warrenmq/warren/broker/internal/cluster/
            - github.com/warrenmq/warren/broker/internal/message
            - github.com/warrenmq/warren/broker/internal/node
            - github.com/warrenmq/warren/broker/internal/store
          deny: *own-packages
        topology:
          list-mode: lax
          files: ["${config-path}/internal/topology/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/api
            - github.com/warrenmq/warren/internal/arguments
            - github.com/warrenmq/warren/internal/brokerclient
          deny: *own-packages
        tenancy:
          list-mode: lax
          files: ["${config-path}/internal/tenancy/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/api
            - github.com/warrenmq/warren/internal/brokerclient
            - github.com/warrenmq/warren/internal/topology
          deny: *own-packages
        command:
          list-mode: lax
          files: ["${config-path}/cmd/warren/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/api
            - github.com/warrenmq/warren/broker$
            - github.com/warrenmq/warren/cmd/warren/internal/
            - github.com/warrenmq/warren/config/crd
            - github.com/warrenmq/warren/internal/arguments
            - github.com/warrenmq/warren/internal/backupfile
            - github.com/warrenmq/warren/internal/brokerclient
            - github.com/warrenmq/warren/internal/tenancy
            - github.com/warrenmq/warren/internal/topology
          deny: *own-packages
        broker-command:
          list-mode: lax
          files: ["${config-path}/cmd/warren-broker/**", "!$test"]
          allow:
            - github.com/warrenmq/warren/broker$
          deny: *own-packages
