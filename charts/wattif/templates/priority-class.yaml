{{- if not .Values.priorityClassName }}
{{- /* Not system-cluster-critical, which some providers allow only in kube-system. */}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "wattif.clusterMetadata" (list . "critical") | nindent 2 }}
value: 1000000000
description: wattif's own pods, which no workload may preempt.
{{- end }}
