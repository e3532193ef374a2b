# Uses every key of a NodeGroup, NodeEvents and Simulation, and fills every part of a replay's summary.
apiVersion: sim.wattif.dev/v1alpha1
kind: NodeGroup
metadata: {name: gpu}
spec:
  count: 2
  template:
    metadata:
      labels: {energy-score: "60"}
      annotations: {wattif.dev/cpu-watts: "250,450", wattif.dev/gpu-watts: "25,250"}
    status:
      allocatable: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "4"}
---
apiVersion: sim.wattif.dev/v1alpha1
kind: NodeGroup
metadata: {name: small}
spec:
  autoscale: {min: 1, max: 2, bootTime: 1m}
  template:
    metadata:
      annotations: {wattif.dev/cpu-watts: "50,100"}
    status:
      allocatable: {cpu: "4", memory: 16Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: full
  labels: {tier: full}
  annotations: {wattif.dev/cpu-watts: "50,100"}
status:
  allocatable: {cpu: "1", memory: 1Gi}
---
apiVersion: v1
kind: Pod
metadata: {name: resident}
spec:
  nodeName: full
  containers: [{name: main, resources: {requests: {cpu: "1"}}}]
---
apiVersion: sim.wattif.dev/v1alpha1
kind: NodeEvents
spec:
  events:
    - at: 1s
      action: add
      node: spare
      template:
        metadata: {labels: {tier: spare}, annotations: {wattif.dev/cpu-watts: "50,100"}}
        status: {allocatable: {cpu: "2", memory: 4Gi}}
    - {at: 1m, action: cordon, node: gpu-1}
    - {at: 2m, action: uncordon, node: gpu-1}
    - {at: 3m, action: label, node: gpu-1, labels: {tier: gold}}
    - {at: 4m, action: taint, node: gpu-1, taints: [{key: repair, value: soon, effect: NoSchedule}]}
    - {at: 5m, action: untaint, node: gpu-1, taints: [{key: repair, effect: NoSchedule}]}
    - {at: 6m, action: fail, node: spare}
    - {at: 7m, action: remove, node: full}
---
apiVersion: sim.wattif.dev/v1alpha1
kind: Simulation
spec:
  seed: 1
  start: 2020-01-01T00:00:00Z
  delays: {apiToStorage: 50ms, storageToScheduler: 90ms, schedulerToApi: 20ms, apiToNode: 150ms}
  schedulingPeriod: 1s
  attemptTime: 1ms
  attemptTimePerNode: 1us
  queueAll: false
  pricePerKwh: 0.25
  autoscaler:
    expander: priority
    priorities: [small]
    scanInterval: 10s
    scaleDownAfter: 10m
    drain: true
    utilizationThreshold: 0.5
    maxNodes: 10
  podAutoscaler: {scanInterval: 15s, tolerance: 0.1}
  carbon: {series: grid.csv, regionLabel: topology.kubernetes.io/region, forecast: perfect}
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
  priorityClassName: batch
  penalty: {perRun: 100, recreate: true}
