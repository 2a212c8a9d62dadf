name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: [v*]

permissions:
  contents: read

concurrency:
  group: ${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the upgrade tests build the last release from the history
          persist-credentials: false
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - name: Install what the tests would skip without
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends python3-pika prometheus
      - run: .ci/run

  cluster:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - name: Install kind and Helm
        run: |
          go install sigs.k8s.io/kind@v0.30.0
          make tools
          realpath bin/tools/helm/*/bin >>"$GITHUB_PATH"
      - name: Start a cluster that has the images
        run: |
          kind create cluster --wait 2m
          make image client-image released-image IMAGE=warren:ci CLIENT_IMAGE=warren-e2e-client:ci RELEASED_IMAGE=warren:released
          kind load docker-image warren:ci warren-e2e-client:ci warren:released
      - run: make test-e2e KUBE_CONTEXT=kind-kind IMAGE=warren:ci CLIENT_IMAGE=warren-e2e-client:ci RELEASED_IMAGE=warren:released

  publish:
    if: github.ref_type == 'tag'
    needs: [checks, cluster]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod, cache: false}
      - name: Check that the tag is the chart's version
        run: |
          version=$(sed -n 's/^appVersion: //p' charts/warren/Chart.yaml)
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "The tag is $GITHUB_REF_NAME, but the chart's version is $version." >&2
            exit 1
          fi
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}:$version" >>"$GITHUB_ENV"
      - run: make dist IMAGE="$IMAGE" PLATFORMS='linux/amd64 linux/arm64 darwin/amd64 darwin/arm64'
      - name: Publish the image, the chart and the archives
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          PATH=$(realpath bin/tools/helm/*/bin):$PATH
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx create --use
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE" --push \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          helm push dist/warren-*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes "The image is $IMAGE. Read CHANGELOG.md before you upgrade."
