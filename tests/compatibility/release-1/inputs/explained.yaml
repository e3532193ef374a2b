# A pod that fits, one that would preempt, and one that waits for admission.
apiVersion: v1
kind: Pod
metadata: {name: fits}
spec:
  containers: [{name: main, resources: {requests: {cpu: "2"}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: preempts}
spec:
  priorityClassName: batch
  nodeSelector: {tier: full}
  containers: [{name: main, resources: {requests: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: gated}
spec:
  schedulingGates: [{name: wattif.dev/admission}]
  containers: [{name: main, resources: {requests: {cpu: "2"}}}]
