apiVersion: sim.wattif.dev/v1alpha1
kind: NodeGroup
metadata:
  name: dear
spec:
  count: 2
  template:
    metadata:
      annotations:
        wattif.dev/cpu-watts: 100,500
      labels:
        energy-score: '10'
    status:
      allocatable:
        cpu: '4'
        memory: 16Gi
        pods: '110'
---
apiVersion: sim.wattif.dev/v1alpha1
kind: NodeGroup
metadata:
  name: frugal
spec:
  count: 2
  template:
    metadata:
      annotations:
        wattif.dev/cpu-watts: 100,200
      labels:
        energy-score: '90'
    status:
      allocatable:
        cpu: '4'
        memory: 16Gi
        pods: '110'
---
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata:
  name: red
spec:
  weight: 2
