version: "2"
linters:
  default: standard
  disable:
    - govet # .ci/run runs go vet itself
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - exhaustive
    - gocritic
    - lll
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    lll:
      line-length: 140
    exhaustive:
      default-signifies-exhaustive: true
  exclusions:
    rules:
      - {linters: [lll], path: _test\.go}
      - {linters: [lll], source: '(help|jsonschema):"'} # a struct tag cannot be split
    presets:
      - std-error-handling # Close and Print, whose errors nobody could act on
formatters:
  enable:
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/longhaul/longhaul
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
