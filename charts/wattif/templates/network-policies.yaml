{{- if .Values.networkPolicy.enabled }}
{{- range include "wattif.components" . | fromJsonArray }}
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
    {{- /* No selector can name the API server, which is seldom a pod. */}}
    - ports:
        - port: webhook
    {{- end }}
{{- end }}
{{- end }}
