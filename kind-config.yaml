apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: wattif
nodes:
  - role: control-plane
    image: kindest/node:v1.34.3
  - role: worker
    image: kindest/node:v1.34.3
    labels: {energy-score: "90"}
  - role: worker
    image: kindest/node:v1.34.3
    labels: {energy-score: "60"}
  - role: worker
    image: kindest/node:v1.34.3
    labels: {energy-score: "30"}
