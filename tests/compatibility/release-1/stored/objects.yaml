# What the first release leaves in a cluster. Every later one must read it, so never edit this file.
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata: {name: team-a}
spec:
  weight: 2
  parent: research
  deserved: {nvidia.com/gpu: 16}
  capability: {nvidia.com/gpu: 64, memory: 1Ti}
  namespaces: [default]
  state: Closed
  requestNodes: false
  holdRoomAfter: 10m
  usageHalfLife: 12h
  windows: [{days: [Sat, Sun], from: "22:00", to: "06:00", timeZone: Europe/Berlin}]
  priorityClassName: h-priority
  penalty:
    perRun: 100
    perResourceHour: {nvidia.com/gpu: 5}
    halfLife: 2h
    floor: 10
    recreate: true
    minInterval: 20s
    recoveryStep: 50
status:
  pending: 3
  inqueue: 1
  running: 2
  usage: {cpu: "8", nvidia.com/gpu: "4"}
  share: 0.25
  penalty: 150.5
  priority: 850
  ledger:
    version: 1
    at: 1767225600.5
    usage: {cpu: 6500.25, nvidia.com/gpu: 3.5}
    penalty: 150.5
    charged: [{uid: 7d2c1a4e-5b1f-4c53-9a55-0c1e8f3b6a01, until: 1767229200}]
    settledBefore: 1767225000
    classWrittenAt: 1767225590
  conditions:
    - {type: Ready, status: "True", reason: Ready, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
---
apiVersion: scheduling.wattif.dev/v1alpha1
kind: PodGroup
metadata:
  name: train
  namespace: default
  labels: {wattif.dev/made-for-pods: "true"}
spec:
  minMember: 4
  queue: team-a
  minResources: {cpu: 500m}
  priorityClassName: h-priority
  scheduleTimeoutSeconds: 90
  ttlSecondsAfterFinished: 3600
status:
  phase: Running
  queue: team-a
  pending: 1
  running: 3
  succeeded: 5
  succeededDeleted: 4
  failed: 6
  run: 2
  runSince: "2026-01-01T00:00:00Z"
  startTime: "2026-01-01T00:00:10Z"
  finishTime: "2026-01-01T00:00:20Z"
  incompleteSince: "2026-01-01T00:00:30Z"
  rollbacks: 7
  retryTime: "2026-01-01T00:00:40Z"
  lastFailure: it was not bound in time
  conditions:
    - type: Admitted
      status: "True"
      reason: MemberLost
      message: it is 1 short of its 4 members
      lastTransitionTime: "2026-01-01T00:00:05Z"
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: h-priority
  annotations: {wattif.dev/original-value: "1000"}
value: 850
---
apiVersion: v1
kind: ConfigMap
metadata: {name: wattif-priority-classes, namespace: default}
data:
  h-priority: >-
    {"version": 1, "priorityClass": {"kind": "PriorityClass", "apiVersion": "scheduling.k8s.io/v1",
    "metadata": {"name": "h-priority", "labels": {"team": "a"}, "annotations": {"wattif.dev/original-value": "1000"}},
    "value": 850, "description": "For team A.", "preemptionPolicy": "Never"}}
