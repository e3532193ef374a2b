{{/*
Names are fixed, whatever the release is called: a cluster has one set of queues, and so one wattif.
A template that takes a list expects the root context, then a component's name.
*/}}

{{- define "wattif.selector" -}}
app.kubernetes.io/name: wattif
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "wattif.labels" -}}
{{- $root := first . -}}
{{ include "wattif.selector" (last .) }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
{{- end }}

{{- define "wattif.clusterMetadata" -}}
name: wattif-{{ last . }}
{{- if eq (last .) "cleanup" }}
{{- /* All of cleanup-job.yaml exists only for a moment, after an uninstall. */}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
labels:
  {{- include "wattif.labels" . | nindent 2 }}
{{- end }}

{{- define "wattif.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "wattif.clusterMetadata" . }}
{{- end }}

{{/* A component's ServiceAccount, bound to the Role and the ClusterRole of the same name. */}}
{{- define "wattif.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "wattif.metadata" . | nindent 2 }}
{{- range $role := list "Role" "ClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  {{- include (eq $role "Role" | ternary "wattif.metadata" "wattif.clusterMetadata") $ | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role }}
  name: wattif-{{ last $ }}
subjects:
  - kind: ServiceAccount
    name: wattif-{{ last $ }}
    namespace: {{ (first $).Release.Namespace | quote }}
{{- end }}
{{- end }}

{{/* The components that scheduling depends on, as a JSON list. */}}
{{- define "wattif.components" -}}
{{ .Values.operator.enabled | ternary (list "scheduler" "operator") (list "scheduler") | toJson }}
{{- end }}

{{/* Those and the advisor, which has one replica and so no disruption budget. */}}
{{- define "wattif.scraped" -}}
{{ concat (include "wattif.components" . | fromJsonArray) (include "wattif.hasAdvisor" . | empty | ternary list (list "advisor")) | toJson }}
{{- end }}
