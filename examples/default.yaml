# kube-scheduler's own plugins and nothing else: the baseline to compare a policy with.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: energy-scheduler
