version: "2"
run:
  build-tags: [kind]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/fairlead-lb/fairlead]
