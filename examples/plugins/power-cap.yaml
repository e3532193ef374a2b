apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: energy-scheduler
    plugins:
      multiPoint:
        enabled: [{name: Remote/power-cap, weight: 5}]
    pluginConfig:
      - name: Remote/power-cap
        args:
          address: 127.0.0.1:50051
          timeout: 5s
          reads: usage
          params: {capLabel: example.com/power-cap}
