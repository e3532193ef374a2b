# A value other than the default for each of the chart's values. `given` has those that it takes effect with.
config:
  value: {apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{schedulerName: green}]}
plugins: {value: {cheap.py: import wattif}}
skipUnknownPlugins: {value: true}
image.repository: {value: example.com/wattif, given: {image.tag: sample}}
image.tag: {value: sample}
image.pullPolicy: {value: Never}
imagePullSecrets: {value: [{name: sample}]}
scheduler.replicas: {value: 3}
scheduler.image.repository: {value: example.com/kube-scheduler}
scheduler.image.tag: {value: v1.33.4}
scheduler.image.pullPolicy: {value: Never}
scheduler.qps: {value: 77}
scheduler.verbosity: {value: 5}
scheduler.extraArgs: {value: [--sample]}
scheduler.resources: {value: {requests: {cpu: 7m, memory: 7Mi}, limits: {memory: 7Gi}}}
extender.extraArgs: {value: [--sample]}
extender.resources: {value: {requests: {cpu: 7m, memory: 7Mi}, limits: {memory: 7Gi}}}
operator.enabled: {value: false}
operator.replicas: {value: 3}
operator.queueAll: {value: true}
operator.extraArgs: {value: [--sample]}
operator.resources: {value: {requests: {cpu: 7m, memory: 7Mi}, limits: {memory: 7Gi}}}
carbon.configMap: {value: grid}
carbon.prometheus: {value: {url: "http://prometheus.example.com", query: grid_intensity}}
carbon.regionLabel: {value: example.com/region, given: {carbon.configMap: grid}}
logs.format: {value: text}
logs.level: {value: debug}
podDisruptionBudget.enabled: {value: false}
serviceMonitor.enabled: {value: true}
serviceMonitor.interval: {value: 7s, given: {serviceMonitor.enabled: true}}
serviceMonitor.labels: {value: {sample: label}, given: {serviceMonitor.enabled: true}}
prometheusRule.enabled: {value: true}
prometheusRule.labels: {value: {sample: label}, given: {prometheusRule.enabled: true}}
dashboard.enabled: {value: true}
dashboard.labels: {value: {sample: label}, given: {dashboard.enabled: true}}
networkPolicy.enabled: {value: true}
networkPolicy.metricsFrom: {value: [{podSelector: {matchLabels: {app: sample}}}], given: {networkPolicy.enabled: true}}
priorityClassName: {value: sample}
nodeSelector: {value: {sample: label}}
tolerations: {value: [{key: sample, operator: Exists}]}
affinity:
  value:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: sample, operator: Exists}]}]
podAnnotations: {value: {sample: annotation}}
