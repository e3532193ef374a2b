{{- define "wattif.files" -}}
{{- with .Values.config -}}
config.yaml: {{ kindIs "string" . | ternary . (toYaml .) | toJson }}
{{ end -}}
{{- range $name, $source := .Values.plugins -}}
{{ $name }}: {{ toJson $source }}
{{ end -}}
kubeconfig: |
  apiVersion: v1
  kind: Config
  clusters:
    - name: own
      cluster:
        server: https://kubernetes.default.svc
        certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
  users:
    - name: own
      user:
        tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
  contexts:
    - name: own
      context: {cluster: own, user: own}
  current-context: own
{{- end }}

{{- /* `wattif render` refuses this too, but only once the pod starts. */}}
{{- $config := .Values.config | default dict }}
{{- if kindIs "string" $config }}
{{- $config = fromYaml $config }}
{{- end }}
{{- if or $config.profiles (eq ($config.kind | default "") "KubeSchedulerConfiguration") }}
{{- range $config.profiles | default (list dict) }}
{{- if eq (.schedulerName | default "default-scheduler") "default-scheduler" }}
{{- fail "config: a profile named default-scheduler, or with no name, would compete for pods with the cluster's own scheduler; give it another schedulerName" }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "wattif.metadata" (list . "config") | nindent 2 }}
data:
  {{- include "wattif.files" . | nindent 2 }}
