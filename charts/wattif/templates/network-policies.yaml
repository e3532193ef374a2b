{{- if .Values.networkPolicy.enabled }}
{{- range include "wattif.scraped" . | fromJsonArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "wattif.metadata" (list $ .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "wattif.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: metrics
        {{- if eq . "scheduler" }}
        - port: https-metrics
        {{- end }}
      {{- with $.Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if eq . "operator" }}
    {{- /* Open to all: the API server is seldom a pod, so no selector can match it. */}}
    - ports:
        - port: webhook
    {{- end }}
{{- end }}
{{- end }}
