# Runs the checks on every change. On a tag such as v0.2.0 it then publishes a release under this repository's name.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # The upgrade tests build the first release from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Allow the lab its user namespaces
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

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
          go-version-file: go.mod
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
