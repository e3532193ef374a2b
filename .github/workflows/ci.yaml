name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    container:
      image: python:3.11-bookworm
      options: --init
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade test takes release 1 from the history.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: .ci/run

  # The only check of the image, and of wattif under real kubelets.
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: helm/kind-action@v1
        with:
          version: v0.31.0
          install_only: true
      - run: make kind
      - name: The pod is on the most efficient node
        run: |
          node=$(kubectl get --filename examples/pod.yaml --output 'jsonpath={.spec.nodeName}')
          test "$(kubectl get node "$node" --output 'jsonpath={.metadata.labels.energy-score}')" = 90
      - name: A queued pod passes the webhook and admission
        run: |
          kubectl run queued --image registry.k8s.io/pause:3.10 --labels wattif.dev/queue=default
          kubectl wait pod/queued --for condition=Ready --timeout 3m
          test "$(kubectl get pod queued --output 'jsonpath={.spec.schedulerName}')" = energy-scheduler
      - name: Uninstalling removes the webhook, the Leases and the Secrets
        run: |
          helm uninstall wattif --namespace wattif-system
          test -z "$(kubectl get mutatingwebhookconfiguration wattif --ignore-not-found)"
          test -z "$(kubectl get leases,secrets --namespace wattif-system --output name)"
      - name: Logs
        if: failure()
        run: |
          kubectl get pods --all-namespaces --output wide
          kubectl logs --namespace wattif-system --selector app.kubernetes.io/name=wattif \
            --all-containers --prefix --tail 200
