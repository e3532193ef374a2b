{{- if .Values.serviceMonitor.enabled }}
{{- range include "wattif.scraped" . | fromJsonArray }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "wattif.metadata" (list $ .) | nindent 2 }}
    {{- with $.Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "wattif.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $.Values.serviceMonitor.interval }}
    {{- if eq . "scheduler" }}
    {{- /* kube-scheduler signs its own certificate at each start. */}}
    - port: https-metrics
      interval: {{ $.Values.serviceMonitor.interval }}
      scheme: https
      tlsConfig: {insecureSkipVerify: true}
    {{- end }}
{{- end }}
{{- end }}
