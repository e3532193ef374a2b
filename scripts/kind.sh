#!/usr/bin/env bash
# `up` creates the kind cluster, installs wattif from this checkout and places the example pod. Run again,
# it upgrades. `down` deletes the cluster. Every command names that cluster, so no other can be touched.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PATH:$PWD/.tools/bin"

cluster=wattif
context=kind-$cluster

fail() {
  echo "error: $*" >&2
  exit 1
}

find_tools() {
  docker info >/dev/null 2>&1 || fail "kind needs a running Docker engine. Without one, try: wattif sandbox --dir DIR"
  if ! hash kind kubectl helm 2>/dev/null; then
    hash micromamba 2>/dev/null || fail "install kind, kubectl and helm, or micromamba to have them fetched"
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$PWD/.tools" \
      kubernetes-kind=0.31.0 kubernetes-client=1.34.3 kubernetes-helm
  fi
}

up() {
  local image node score
  image=wattif:$(sed -n 's/^appVersion: //p' charts/wattif/Chart.yaml)

  kind get clusters | grep -x $cluster >/dev/null || kind create cluster --config kind-config.yaml
  docker build --tag "$image" .
  kind load docker-image "$image" --name $cluster

  # The tag stays the same, so the image's ID is what rolls the pods after a change to the code.
  helm upgrade --install wattif charts/wattif --kube-context $context \
    --namespace wattif-system --create-namespace --wait --timeout 10m \
    --set-string "podAnnotations.image-id=$(docker image inspect --format '{{.Id}}' "$image")"

  kubectl --context $context delete --filename examples/pod.yaml --ignore-not-found
  kubectl --context $context create --filename examples/pod.yaml
  kubectl --context $context wait --filename examples/pod.yaml --for condition=Ready --timeout 5m
  node=$(kubectl --context $context get --filename examples/pod.yaml --output 'jsonpath={.spec.nodeName}')
  score=$(kubectl --context $context get node "$node" --output 'jsonpath={.metadata.labels.energy-score}')
  echo "The example pod runs on $node, whose energy-score is $score."
}

case "${1:-}" in
up)
  find_tools
  up
  ;;
down)
  find_tools
  kind delete cluster --name $cluster
  ;;
*) fail "usage: $0 up|down" ;;
esac
