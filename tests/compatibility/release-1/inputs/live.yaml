# Enough for the operator to admit a pod, so that its metrics have labels.
apiVersion: v1
kind: Node
metadata:
  name: node
  annotations: {wattif.dev/cpu-watts: "100,200"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: batch}
value: 1000
---
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata: {name: team}
spec:
  deserved: {cpu: "2"}
  capability: {cpu: "3"}
  priorityClassName: batch
  penalty: {perRun: 100}
---
apiVersion: v1
kind: Pod
metadata:
  name: member
  labels: {wattif.dev/queue: team, wattif.dev/pod-group: gang}
  annotations: {wattif.dev/min-member: "1"}
spec:
  schedulerName: energy-scheduler
  containers: [{name: main, image: work, resources: {requests: {cpu: "1"}}}]
