{{- if include "wattif.hasAdvisor" . }}
{{- $advisor := .Values.advisor | default dict }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "wattif.metadata" (list . "advisor") | nindent 2 }}
spec:
  {{- /* Nothing waits for it, so it needs no standby and no election. */}}
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "wattif.selector" "advisor" | nindent 6 }}
  template:
    metadata:
      {{- include "wattif.podMetadata" (list . "advisor") | nindent 6 }}
    spec:
      serviceAccountName: wattif-advisor
      {{- include "wattif.podSettings" (list . "advisor") | nindent 6 }}
      containers:
        - name: advisor
          {{- include "wattif.container" . | nindent 10 }}
          args:
            - advisor
            {{- include "wattif.configArgs" . | nindent 12 }}
            {{- include "wattif.logArgs" . | nindent 12 }}
            - --namespace={{ .Release.Namespace }}
            - --metrics-listen=0.0.0.0:8080
            {{- if .Values.operator.queueAll }}
            - --queue-all
            {{- end }}
            {{- with include "wattif.carbonArgs" . }}
            {{- . | trim | nindent 12 }}
            {{- end }}
            {{- range $advisor.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          {{- include "wattif.probes" (list "metrics" "HTTP") | nindent 10 }}
          resources:
            {{- $advisor.resources | default (dict "requests" (dict "cpu" "100m" "memory" "256Mi")) | toYaml | nindent 12 }}
      volumes:
        {{- include "wattif.volumes" . | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "wattif.metadata" (list . "advisor") | nindent 2 }}
spec:
  selector:
    {{- include "wattif.selector" "advisor" | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}
