# Lands on the node with the highest energy-score label, other things being equal.
apiVersion: v1
kind: Pod
metadata:
  name: energy-example
spec:
  schedulerName: energy-scheduler
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: 100m, memory: 32Mi}
