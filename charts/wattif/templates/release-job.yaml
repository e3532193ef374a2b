{{- /*
Runs `wattif release` before an uninstall, and before an upgrade that turns the operator off. Otherwise the
webhook, which fails closed, would refuse queued pods, and gated pods would wait for ever.
*/}}
{{- $turningOff := and (not .Values.operator.enabled) (lookup "apps/v1" "Deployment" .Release.Namespace "wattif-operator") }}
{{- if or .Values.operator.enabled $turningOff }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "wattif.metadata" (list . "release") | nindent 2 }}
  annotations:
    helm.sh/hook: {{ .Values.operator.enabled | ternary "pre-delete" "pre-upgrade" }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      {{- include "wattif.podMetadata" (list . "release") | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: wattif-operator
      {{- include "wattif.podSettings" (list . "release") | nindent 6 }}
      containers:
        - name: release
          {{- include "wattif.container" . | nindent 10 }}
          args:
            - release
            - --namespace={{ .Release.Namespace }}
          resources:
            {{- toYaml .Values.operator.resources | nindent 12 }}
      volumes:
        {{- include "wattif.volumes" . | nindent 8 }}
{{- end }}
