version: "2"
run:
  build-tags: [kind]
issues:
  max-same-issues: 0
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - godox
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        gobgp:
          list-mode: lax
          files: ["$all", "!**/internal/bgp/gobgp/*.go", "!$test"]
          deny:
            - {pkg: github.com/osrg/gobgp, desc: only internal/bgp/gobgp imports GoBGP}
        pure:
          list-mode: lax
          files:
            - "**/internal/ipam/*.go"
            - "**/internal/placement/*.go"
            - "**/internal/verdict/*.go"
            - "**/internal/layer2/election/*.go"
            - "**/internal/layer2/liveness/*.go"
          deny:
            - {pkg: k8s.io/client-go, desc: this package decides and does no I/O}
    forbidigo:
      forbid:
        - {pattern: '^[tbf]\.Skip(f|Now)?$', msg: a missing tool fails a test and a slow scenario is named TestSlow}
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    presets: [std-error-handling]
    rules:
      # controller-gen reads a marker from one line.
      - {linters: [lll], source: '^\s*// ?\+kubebuilder:'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/fairlead-lb/fairlead]
