{{- if .Values.podDisruptionBudget.enabled }}
{{- range include "wattif.components" . | fromJsonArray }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "wattif.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "wattif.selector" . | nindent 6 }}
{{- end }}
{{- end }}
