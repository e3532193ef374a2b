# Four workers that start together or not at all.
#   kubectl apply -f examples/gang-job.yaml
#   kubectl get wpg,wq
apiVersion: scheduling.wattif.dev/v1alpha1
kind: Queue
metadata:
  name: research
spec:
  weight: 2
  capability: {nvidia.com/gpu: 64} # As in queues.yaml, so that the two files can be applied together.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # An eviction is not the Job's fault, so it must not use up backoffLimit.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels:
        wattif.dev/queue: research
        wattif.dev/pod-group: train
      annotations:
        wattif.dev/min-member: "4" # With this, the PodGroup is made for you.
        wattif.dev/run-for: 5s # For the sandbox and replay, where no container runs.
    spec:
      schedulerName: energy-scheduler
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "5"]
          resources:
            requests: {cpu: 500m, memory: 64Mi}
