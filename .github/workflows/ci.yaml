# Runs the checks on every change. On a tag such as v0.3.0 it then publishes a release under this repository's name.
# Once a week it looks further, with the fuzzers, the soak and new seeds.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

env:
  # The newest patch. go.mod names the oldest that compiles, and setup-go would take exactly that one.
  GO: 1.26.x

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    if: github.event_name == 'push' || github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # The upgrade tests build earlier releases from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: ${{ env.GO }}
          check-latest: true
      - name: Allow the lab its user namespaces
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  weekly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        target: [fuzz, soak, test-random]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: ${{ env.GO }}
          check-latest: true
      - name: Allow the lab its user namespaces
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: hack/tools test
      - run: make ${{ matrix.target }} DURATION=30m SEED="$GITHUB_RUN_ID"
      - name: Keep what repeats a failure
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: |
            bin/soak
            internal/**/testdata/fuzz
            internal/**/testdata/rapid

  release:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: ${{ env.GO }}
          check-latest: true
          # What is published is built from the source alone.
          cache: false
      - name: Log in to the registry
        env:
          TOKEN: ${{ github.token }}
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Push the image and the chart, and build the files
        # An image's name must be in lower case.
        run: >-
          make release VERSION="$GITHUB_REF_NAME" IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}"
          URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: make github-release VERSION="$GITHUB_REF_NAME"
