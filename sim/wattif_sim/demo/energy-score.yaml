# The same, with a preference for the nodes that are labelled efficient.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: energy-scheduler
    plugins:
      score:
        enabled:
          - name: EnergyScore
            weight: 2
