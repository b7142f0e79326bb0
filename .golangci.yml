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
          files: ["$all", "!**/internal/bgp/session/*.go", "!$test"]
          deny:
            - {pkg: github.com/osrg/gobgp, desc: only internal/bgp/session imports GoBGP}
        gobgp-codec:
          list-mode: lax
          allow: [github.com/osrg/gobgp/v3/pkg/packet/bgp]
          deny:
            - {pkg: github.com/osrg/gobgp, desc: only the codec is used because a router can crash the server}
        pure:
          list-mode: lax
          # The exclusion for forbidigo, below, names the same packages.
          files:
            - "**/internal/view/*.go"
            - "**/internal/reason/*.go"
            - "**/internal/config/*.go"
            - "**/internal/config/document/*.go"
            - "**/internal/cli/gitops/*.go"
            - "**/internal/cli/convert/*.go"
            - "**/internal/subnet/*.go"
            - "**/internal/dhcp/*.go"
            - "**/internal/ipam/*.go"
            - "**/internal/placement/*.go"
            - "**/internal/verdict/*.go"
            - "**/internal/history/*.go"
            - "**/internal/health/*.go"
            - "**/internal/layer2/budget/*.go"
            - "**/internal/layer2/frame/*.go"
            - "**/internal/layer2/segment/*.go"
            - "**/internal/layer2/liveness/*.go"
            - "**/internal/layer2/election/*.go"
            - "!$test"
          deny:
            - {pkg: k8s.io/client-go, desc: &pure a pure package does no I/O}
            - {pkg: github.com/fairlead-lb/fairlead/internal/kube, desc: *pure}
            - {pkg: github.com/fairlead-lb/fairlead/internal/host, desc: *pure}
            - {pkg: github.com/mdlayher/packet, desc: *pure}
            - {pkg: github.com/mdlayher/socket, desc: *pure}
            - {pkg: github.com/mdlayher/netlink, desc: *pure}
            - {pkg: github.com/google/nftables, desc: *pure}
            - {pkg: syscall, desc: *pure}
            - {pkg: os, desc: *pure}
            - {pkg: net/http, desc: *pure}
            - {pkg: crypto/rand, desc: *pure}
    forbidigo:
      forbid:
        - {pattern: '^[tbf]\.Skip(f|Now)?$', msg: a missing tool fails a test and a slow scenario is named TestSlow}
        - pattern: '^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$'
          msg: a pure package is handed the time
        - pattern: '^rand\.(N|Int\w*|Uint\w*|\w*Float\w+|Perm|Shuffle|Read)$'
          msg: a pure package is handed its source of randomness
        - pattern: '^net\.(Dial|Listen|Lookup|Resolve|File|Interface)\w*$'
          msg: a pure package opens no socket
        - {pattern: '^unix\.[A-Z][a-z]\w*$', msg: a pure package takes only constants from unix}
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], text: a pure package, path: _test\.go$}
      - linters: [forbidigo]
        text: a pure package
        path-except: "internal/(view|reason|config(/document)?|cli/(gitops|convert)|subnet|dhcp|ipam|placement|verdict\
          |history|health|layer2/(budget|frame|segment|liveness|election))/[^/]+$"
      # controller-gen reads a marker from one line.
      - {linters: [lll], source: '^\s*// ?\+kubebuilder:'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/fairlead-lb/fairlead]
