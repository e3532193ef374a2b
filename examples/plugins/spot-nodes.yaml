apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: energy-scheduler
    plugins:
      multiPoint:
        enabled: [{name: SpotNodes, weight: 5}]
    pluginConfig:
      - {name: SpotNodes, args: {highestPrice: 50}}
