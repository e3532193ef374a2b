apiVersion: v1
kind: Node
metadata:
  name: dear
  labels: {example.com/price: "40"}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: modest
  labels: {example.com/price: "20", example.com/power-cap: "50"}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: spot
  labels: {example.com/price: "5", example.com/capacity: spot, example.com/power-cap: "25"}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
