apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "wattif.metadata" (list . "scheduler") | nindent 2 }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "wattif.selector" "scheduler" | nindent 6 }}
  template:
    metadata:
      {{- include "wattif.podMetadata" (list . "scheduler") | nindent 6 }}
    spec:
      serviceAccountName: wattif-scheduler
      {{- include "wattif.podSettings" (list . "scheduler") | nindent 6 }}
      initContainers:
        - name: render
          {{- include "wattif.container" . | nindent 10 }}
            - {name: rendered, mountPath: /run/wattif}
          args:
            - render
            {{- include "wattif.configArgs" . | nindent 12 }}
            - --extender-url=http://127.0.0.1:8888
            - --lease={{ .Release.Namespace }}/wattif-scheduler
            - --kubeconfig=/etc/wattif/kubeconfig
            - --qps={{ int .Values.scheduler.qps }}
            - --out=/run/wattif/kube-scheduler.yaml
            {{- if .Values.operator.enabled }}
            - --gangs
            {{- end }}
          resources:
            {{- toYaml .Values.extender.resources | nindent 12 }}
      containers:
        - name: kube-scheduler
          image: "{{ .Values.scheduler.image.repository }}:{{ .Values.scheduler.image.tag | default (include "wattif.kubeVersion" .) }}"
          imagePullPolicy: {{ .Values.scheduler.image.pullPolicy }}
          command: [kube-scheduler]
          args:
            - --config=/run/wattif/kube-scheduler.yaml
            - --bind-address=0.0.0.0
            - --secure-port=10259
            {{- /* It serves only probes and metrics, so it needs no rights to authenticate callers. */}}
            - --authentication-skip-lookup
            - --authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics
            {{- /* kube-scheduler gets no event when the extender's answer changes, so it retries on a timer. */}}
            - --pod-max-in-unschedulable-pods-duration=30s
            - --logging-format={{ .Values.logs.format }}
            - -v={{ .Values.scheduler.verbosity }}
            {{- range .Values.scheduler.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: https-metrics, containerPort: 10259}
          {{- include "wattif.probes" (list "https-metrics" "HTTPS") | nindent 10 }}
          {{- include "wattif.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/wattif, readOnly: true}
            - {name: rendered, mountPath: /run/wattif, readOnly: true}
          resources:
            {{- toYaml .Values.scheduler.resources | nindent 12 }}
        - name: extender
          {{- include "wattif.container" . | nindent 10 }}
          args:
            - extender
            {{- include "wattif.configArgs" . | nindent 12 }}
            {{- include "wattif.logArgs" . | nindent 12 }}
            - --listen=127.0.0.1:8888
            - --metrics-listen=0.0.0.0:8080
            {{- if not .Values.operator.enabled }}
            - --no-queues
            {{- end }}
            {{- range .Values.extender.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          {{- include "wattif.probes" (list "metrics" "HTTP") | nindent 10 }}
          resources:
            {{- toYaml .Values.extender.resources | nindent 12 }}
      volumes:
        {{- include "wattif.volumes" . | nindent 8 }}
        - {name: rendered, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "wattif.metadata" (list . "scheduler") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "wattif.selector" "scheduler" | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    - {name: https-metrics, port: 10259, targetPort: https-metrics}
