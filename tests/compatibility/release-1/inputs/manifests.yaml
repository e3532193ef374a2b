# One of each controller, a pod that loses the only node that it fits, and one that is deleted while it waits.
apiVersion: v1
kind: Pod
metadata:
  name: stranded
  annotations: {wattif.dev/run-for: 1h}
spec:
  nodeSelector: {tier: spare}
  containers: [{name: main, resources: {requests: {cpu: 100m}}}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: too-late}
spec:
  activeDeadlineSeconds: 60
  template:
    metadata: {annotations: {wattif.dev/run-for: 1m}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: "100"}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: brief}
spec:
  template:
    metadata: {annotations: {wattif.dev/run-for: 1m}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 100m}}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: often}
spec:
  schedule: "*/10 * * * *"
  jobTemplate:
    spec:
      template:
        metadata: {annotations: {wattif.dev/run-for: 1m}}
        spec:
          containers: [{name: main, resources: {requests: {cpu: 100m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {wattif.dev/cpu-load: "4m=1,6m=2"}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 100m}}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 100m}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: main}]
