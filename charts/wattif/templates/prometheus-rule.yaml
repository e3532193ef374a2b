{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "wattif.metadata" (list . "alerts") | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    {{- $components := include "wattif.components" . | fromJsonArray }}
    {{- range (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
    {{- if has (trimPrefix "wattif-" .name) $components }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
