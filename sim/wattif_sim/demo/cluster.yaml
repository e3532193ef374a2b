# A made-up fleet of three generations, shared by three teams.
apiVersion: sim.wattif.dev/v1alpha1
kind: NodeGroup
metadata: {name: old}
spec:
  count: 6
  template:
    metadata:
      labels: {energy-score: "20"}
      annotations: {wattif.dev/cpu-watts: "320,540", wattif.dev/gpu-watts: "35,320"}
    status:
      allocatable: {cpu: "56", memory: 384Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: sim.wattif.dev/v1alpha1
kind: NodeGroup
metadata: {name: middle}
spec:
  count: 6
  template:
    metadata:
      labels: {energy-score: "55"}
      annotations: {wattif.dev/cpu-watts: "240,430", wattif.dev/gpu-watts: "28,240"}
    status:
      allocatable: {cpu: "56", memory: 384Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: sim.wattif.dev/v1alpha1
kind: NodeGroup
metadata: {name: new}
spec:
  count: 6
  template:
    metadata:
      labels: {energy-score: "90"}
      annotations: {wattif.dev/cpu-watts: "160,320", wattif.dev/gpu-watts: "22,160"}
    status:
      allocatable: {cpu: "56", memory: 384Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: batch}
value: 800
preemptionPolicy: Never
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: sweeps}
value: 1000
preemptionPolicy: Never
---
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata: {name: notebooks}
spec:
  priorityClassName: batch
---
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata: {name: training}
spec:
  priorityClassName: batch
  weight: 2
---
# This team has the highest priority, and floods the cluster. Each start lowers that priority, which recovers as
# it rests.
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata: {name: sweeps}
spec:
  priorityClassName: sweeps
  penalty: {perRun: 8, halfLife: 1h, recreate: true}
