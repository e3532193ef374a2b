apiVersion: v1
kind: Pod
metadata:
  name: trainer
spec:
  containers:
    - name: main
      image: trainer
      resources:
        requests: {cpu: "2", memory: 4Gi}
