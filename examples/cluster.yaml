# Three made-up nodes that differ only in their power draw, for replay, explain and the sandbox.
apiVersion: v1
kind: Node
metadata:
  name: large-draw
  labels: {energy-score: "30"}
  annotations: {wattif.dev/cpu-watts: "300,550"}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: medium-draw
  labels: {energy-score: "60"}
  annotations: {wattif.dev/cpu-watts: "200,400"}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: small-draw
  labels: {energy-score: "90"}
  annotations: {wattif.dev/cpu-watts: "100,250"}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
