# Two teams under one department, a queue for nights and weekends, and a class that sinks with use.
#   kubectl apply -f examples/queues.yaml
# or give it to `wattif replay` as one more --cluster file.
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata:
  name: research
spec:
  weight: 2
  capability: {nvidia.com/gpu: 64} # For vision and speech together.
---
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata:
  name: vision
spec:
  parent: research
  weight: 3
  deserved: {nvidia.com/gpu: 16} # Others may borrow these, until vision needs them.
---
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata:
  name: speech
spec:
  parent: research
  holdRoomAfter: 10m
---
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata:
  name: off-peak
spec:
  requestNodes: false # It runs on what is there, and never makes the cluster grow.
  windows:
    - {from: "20:00", to: "07:00", timeZone: Europe/Berlin}
    - {days: [Sat, Sun], timeZone: Europe/Berlin}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 1000
---
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata:
  name: urgent
spec:
  priorityClassName: urgent
  penalty:
    perRun: 100
    perResourceHour: {nvidia.com/gpu: 5}
    halfLife: 1h
    recreate: true
