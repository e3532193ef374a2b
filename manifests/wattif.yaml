# Generated from charts/wattif by `make manifests`, for Kubernetes 1.34.3. Don't edit.
apiVersion: v1
kind: Namespace
metadata:
  name: wattif-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: wattif-critical
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: critical
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
value: 1000000000
description: wattif's own pods, which no workload may preempt.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "wattif-system"
  name: wattif-scheduler
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: wattif
      app.kubernetes.io/component: scheduler
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "wattif-system"
  name: wattif-operator
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: wattif
      app.kubernetes.io/component: operator
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "wattif-system"
  name: wattif-advisor
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: advisor
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "wattif-system"
  name: wattif-operator
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "wattif-system"
  name: wattif-scheduler
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "wattif-system"
  name: wattif-config
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: config
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
data:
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattif-advisor
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: advisor
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, resourcequotas, services]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: ["node.k8s.io"]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: ["resource.k8s.io"]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - apiGroups: ["scheduling.k8s.io"]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: ["scheduling.wattif.dev"]
    resources: [podgroups, powerpolicies, queues, topologies, workloadclasses]
    verbs: [list, watch]
  - apiGroups: ["storage.k8s.io"]
    resources: [csidrivers, csinodes, storageclasses]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [list, watch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [list, watch]
  - apiGroups: [scheduling.wattif.dev]
    resources: [podgroups/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattif-operator
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [nodes, replicationcontrollers, resourcequotas, services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, storageclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get, list, watch, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [scheduling.wattif.dev]
    resources: [queues]
    verbs: [get, list, watch, create]
  - apiGroups: [scheduling.wattif.dev]
    resources: [powerpolicies, topologies, workloadclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.wattif.dev]
    resources: [podgroups]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [scheduling.wattif.dev]
    resources: [podgroups/status, powerpolicies/status, queues/status]
    verbs: [patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [podgroups.scheduling.wattif.dev, powerpolicies.scheduling.wattif.dev, queues.scheduling.wattif.dev, topologies.scheduling.wattif.dev, workloadclasses.scheduling.wattif.dev]
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [wattif]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattif-scheduler
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, replicationcontrollers, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch, update]
  - apiGroups: [events.k8s.io, ""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status]
    verbs: [patch, update]
  - apiGroups: [""]
    resources: [pods/finalizers]
    verbs: [update]
  - apiGroups: [scheduling.wattif.dev]
    resources: [powerpolicies, workloadclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.wattif.dev]
    resources: [podgroups]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattif-edit
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: edit
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [scheduling.wattif.dev]
    resources: [podgroups]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattif-view
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: view
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [scheduling.wattif.dev]
    resources: [podgroups]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wattif-advisor
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: advisor
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: wattif-advisor
subjects:
  - kind: ServiceAccount
    name: wattif-advisor
    namespace: "wattif-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wattif-operator
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: wattif-operator
subjects:
  - kind: ServiceAccount
    name: wattif-operator
    namespace: "wattif-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wattif-scheduler
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: wattif-scheduler
subjects:
  - kind: ServiceAccount
    name: wattif-scheduler
    namespace: "wattif-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "wattif-system"
  name: wattif-advisor
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: advisor
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wattif-advisor]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "wattif-system"
  name: wattif-operator
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [wattif-webhook]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [wattif-power]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [wattif-priority-classes]
    verbs: [get, create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wattif-operator]
    verbs: [get, update, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wattif-cycles]
    verbs: [list, watch, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wattif-advisor]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "wattif-system"
  name: wattif-scheduler
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wattif-scheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "wattif-system"
  name: wattif-advisor
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: advisor
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: wattif-advisor
subjects:
  - kind: ServiceAccount
    name: wattif-advisor
    namespace: "wattif-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "wattif-system"
  name: wattif-operator
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: wattif-operator
subjects:
  - kind: ServiceAccount
    name: wattif-operator
    namespace: "wattif-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "wattif-system"
  name: wattif-scheduler
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: wattif-scheduler
subjects:
  - kind: ServiceAccount
    name: wattif-scheduler
    namespace: "wattif-system"
---
apiVersion: v1
kind: Service
metadata:
  namespace: "wattif-system"
  name: wattif-advisor
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: advisor
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: advisor
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: v1
kind: Service
metadata:
  namespace: "wattif-system"
  name: wattif-operator
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: v1
kind: Service
metadata:
  namespace: "wattif-system"
  name: wattif-scheduler
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: scheduler
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    - {name: https-metrics, port: 10259, targetPort: https-metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "wattif-system"
  name: wattif-advisor
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: advisor
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: wattif
      app.kubernetes.io/component: advisor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wattif
        app.kubernetes.io/component: advisor
        app.kubernetes.io/instance: "wattif"
        app.kubernetes.io/version: "0.2.0"
      annotations:
        checksum/config: bb3716d93e5486b8e6d353ce33255520e2218b8866aee2cf8fb283e04cace610
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: wattif-advisor
      priorityClassName: wattif-critical
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: wattif
                    app.kubernetes.io/component: advisor
      containers:
        - name: advisor
          image: "wattif:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [wattif]
          env:
            - {name: TMPDIR, value: /var/cache/wattif}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: scratch, mountPath: /var/cache/wattif}
            - {name: config, mountPath: /etc/wattif, readOnly: true}
          args:
            - advisor
            - --kube-version=v1.34.3
            - --log-format=json
            - --log-level=info
            - --namespace=wattif-system
            - --metrics-listen=0.0.0.0:8080
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: config, configMap: {name: wattif-config}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "wattif-system"
  name: wattif-operator
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: wattif
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wattif
        app.kubernetes.io/component: operator
        app.kubernetes.io/instance: "wattif"
        app.kubernetes.io/version: "0.2.0"
      annotations:
        checksum/config: bb3716d93e5486b8e6d353ce33255520e2218b8866aee2cf8fb283e04cace610
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: wattif-operator
      priorityClassName: wattif-critical
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: wattif
                    app.kubernetes.io/component: operator
      containers:
        - name: operator
          image: "wattif:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [wattif]
          env:
            - {name: TMPDIR, value: /var/cache/wattif}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: scratch, mountPath: /var/cache/wattif}
            - {name: config, mountPath: /etc/wattif, readOnly: true}
          args:
            - operator
            - --kube-version=v1.34.3
            - --log-format=json
            - --log-level=info
            - --namespace=wattif-system
            - --identity=$(POD_NAME)
            - --webhook-listen=0.0.0.0:9443
            - --webhook-service=wattif-operator
            - --metrics-listen=0.0.0.0:8080
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          lifecycle:
            preStop: {sleep: {seconds: 3}}
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: config, configMap: {name: wattif-config}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "wattif-system"
  name: wattif-scheduler
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: wattif
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wattif
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/instance: "wattif"
        app.kubernetes.io/version: "0.2.0"
      annotations:
        checksum/config: bb3716d93e5486b8e6d353ce33255520e2218b8866aee2cf8fb283e04cace610
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: wattif-scheduler
      priorityClassName: wattif-critical
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: wattif
                    app.kubernetes.io/component: scheduler
      initContainers:
        - name: render
          image: "wattif:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [wattif]
          env:
            - {name: TMPDIR, value: /var/cache/wattif}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: scratch, mountPath: /var/cache/wattif}
            - {name: config, mountPath: /etc/wattif, readOnly: true}
            - {name: rendered, mountPath: /run/wattif}
          args:
            - render
            - --kube-version=v1.34.3
            - --extender-url=http://127.0.0.1:8888
            - --lease=wattif-system/wattif-scheduler
            - --kubeconfig=/etc/wattif/kubeconfig
            - --qps=200
            - --out=/run/wattif/kube-scheduler.yaml
            - --gangs
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
      containers:
        - name: kube-scheduler
          image: "registry.k8s.io/kube-scheduler:v1.34.3"
          imagePullPolicy: IfNotPresent
          command: [kube-scheduler]
          args:
            - --config=/run/wattif/kube-scheduler.yaml
            - --bind-address=0.0.0.0
            - --secure-port=10259
            - --authentication-skip-lookup
            - --authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics
            - --pod-max-in-unschedulable-pods-duration=30s
            - --logging-format=json
            - -v=0
          ports:
            - {name: https-metrics, containerPort: 10259}
          startupProbe:
            httpGet: {path: /healthz, port: https-metrics, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: https-metrics, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https-metrics, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/wattif, readOnly: true}
            - {name: rendered, mountPath: /run/wattif, readOnly: true}
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
        - name: extender
          image: "wattif:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [wattif]
          env:
            - {name: TMPDIR, value: /var/cache/wattif}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: scratch, mountPath: /var/cache/wattif}
            - {name: config, mountPath: /etc/wattif, readOnly: true}
          args:
            - extender
            - --kube-version=v1.34.3
            - --log-format=json
            - --log-level=info
            - --listen=127.0.0.1:8888
            - --metrics-listen=0.0.0.0:8080
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: config, configMap: {name: wattif-config}}
        - {name: rendered, emptyDir: {}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: wattif-advisor
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: advisor
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [scheduling.wattif.dev]
        apiVersions: ["*"]
        resources: [podgroups/status]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-advisor
      expression: request.userInfo.username == "system:serviceaccount:wattif-system:wattif-advisor"
  variables:
    - name: status
      expression: "[[dyn(oldObject).?status.orValue({}), dyn(object).?status.orValue({})]].map(m, m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0])))[0]"
  validations:
    - message: wattif's advisor may only write a PodGroup's estimate
      expression: variables.status.all(k, k in ["estimate", "estimatedStart"])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: wattif-operator-nodes
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator-nodes
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [nodes]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == "system:serviceaccount:wattif-system:wattif-operator"
  variables:
    - name: spec
      expression: "[[dyn(oldObject).?spec.orValue({}), dyn(object).?spec.orValue({})]].map(m, m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0])))[0]"
    - name: metadata
      expression: "[[dyn(oldObject).?metadata.orValue({}), dyn(object).?metadata.orValue({})]].map(m, m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0])))[0]"
    - name: taints
      expression: dyn(object).?spec.?taints.orValue([])
  validations:
    - message: on a Node, wattif's operator may only set or remove the NoSchedule taint wattif.dev/sleep
      expression: >-
        variables.spec.all(k, k == "taints") && variables.metadata.all(k, k == "managedFields") &&
        variables.taints.all(t, t.key != "wattif.dev/sleep" || t.effect == "NoSchedule") &&
        variables.taints.filter(t, t.key != "wattif.dev/sleep") ==
        dyn(oldObject).?spec.?taints.orValue([]).filter(t, t.key != "wattif.dev/sleep")
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: wattif-operator
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: ["pods"]
        operations: [UPDATE]
      - apiGroups: ["batch"]
        apiVersions: ["*"]
        resources: ["jobs"]
        operations: [UPDATE]
      - apiGroups: ["jobset.x-k8s.io"]
        apiVersions: ["*"]
        resources: ["jobsets"]
        operations: [UPDATE]
      - apiGroups: ["kubeflow.org"]
        apiVersions: ["*"]
        resources: ["jaxjobs","mpijobs","paddlejobs","pytorchjobs","tfjobs","xgboostjobs"]
        operations: [UPDATE]
      - apiGroups: ["ray.io"]
        apiVersions: ["*"]
        resources: ["rayclusters","rayjobs"]
        operations: [UPDATE]
      - apiGroups: ["sparkoperator.k8s.io"]
        apiVersions: ["*"]
        resources: ["sparkapplications"]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-operator-and-not-allowed
      expression: >-
        request.userInfo.username == "system:serviceaccount:wattif-system:wattif-operator" &&
        !([[dyn(oldObject).?spec.orValue({}), dyn(object).?spec.orValue({})]].all(m, m[0] == m[1] || m[0].all(k, k in ['suspend', 'runPolicy', 'schedulingGates'] || k in m[1] && m[0][k] == m[1][k]) && m[1].all(k, k in m[0] || k in ['suspend', 'runPolicy', 'schedulingGates'])) && [[dyn(oldObject).?spec.?runPolicy.orValue({}), dyn(object).?spec.?runPolicy.orValue({})]].all(m, m[0] == m[1] || m[0].all(k, k == 'suspend' || k in m[1] && m[0][k] == m[1][k]) && m[1].all(k, k in m[0] || k == 'suspend')) && dyn(oldObject).spec.?schedulingGates.orValue([]).all(gate, gate.name == 'wattif.dev/admission' || gate in dyn(object).spec.?schedulingGates.orValue([])) && [[dyn(oldObject).?metadata.orValue({}), dyn(object).?metadata.orValue({})]].all(m, m[0] == m[1] || m[0].all(k, k in ['labels', 'annotations', 'generation', 'managedFields'] || k in m[1] && m[0][k] == m[1][k]) && m[1].all(k, k in m[0] || k in ['labels', 'annotations', 'generation', 'managedFields'])) && [[dyn(oldObject).?metadata.?labels.orValue({}), dyn(object).?metadata.?labels.orValue({})]].all(m, m[0] == m[1] || m[0].all(k, k.startsWith('wattif.dev/') || k in m[1] && m[0][k] == m[1][k]) && m[1].all(k, k in m[0] || k.startsWith('wattif.dev/'))) && [[dyn(oldObject).?metadata.?annotations.orValue({}), dyn(object).?metadata.?annotations.orValue({})]].all(m, m[0] == m[1] || m[0].all(k, k.startsWith('wattif.dev/') || k in m[1] && m[0][k] == m[1][k]) && m[1].all(k, k in m[0] || k.startsWith('wattif.dev/'))))
  validations:
    - message: wattif's operator may only suspend or resume a job, and remove its own gate from a pod
      expression: >-
        [[dyn(oldObject).?spec.orValue({}), dyn(object).?spec.orValue({})]].all(m, m[0] == m[1] || m[0].all(k, k in ['suspend', 'runPolicy', 'schedulingGates'] || k in m[1] && m[0][k] == m[1][k]) && m[1].all(k, k in m[0] || k in ['suspend', 'runPolicy', 'schedulingGates'])) && [[dyn(oldObject).?spec.?runPolicy.orValue({}), dyn(object).?spec.?runPolicy.orValue({})]].all(m, m[0] == m[1] || m[0].all(k, k == 'suspend' || k in m[1] && m[0][k] == m[1][k]) && m[1].all(k, k in m[0] || k == 'suspend')) && dyn(oldObject).spec.?schedulingGates.orValue([]).all(gate, gate.name == 'wattif.dev/admission' || gate in dyn(object).spec.?schedulingGates.orValue([]))
    - message: of an object's metadata, wattif's operator may only write labels and annotations under wattif.dev/
      expression: >-
        [[dyn(oldObject).?metadata.orValue({}), dyn(object).?metadata.orValue({})]].all(m, m[0] == m[1] || m[0].all(k, k in ['labels', 'annotations', 'generation', 'managedFields'] || k in m[1] && m[0][k] == m[1][k]) && m[1].all(k, k in m[0] || k in ['labels', 'annotations', 'generation', 'managedFields'])) && [[dyn(oldObject).?metadata.?labels.orValue({}), dyn(object).?metadata.?labels.orValue({})]].all(m, m[0] == m[1] || m[0].all(k, k.startsWith('wattif.dev/') || k in m[1] && m[0][k] == m[1][k]) && m[1].all(k, k in m[0] || k.startsWith('wattif.dev/'))) && [[dyn(oldObject).?metadata.?annotations.orValue({}), dyn(object).?metadata.?annotations.orValue({})]].all(m, m[0] == m[1] || m[0].all(k, k.startsWith('wattif.dev/') || k in m[1] && m[0][k] == m[1][k]) && m[1].all(k, k in m[0] || k.startsWith('wattif.dev/')))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: wattif-advisor
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: advisor
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: wattif-advisor
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: wattif-operator-nodes
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator-nodes
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: wattif-operator-nodes
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: wattif-operator
  labels:
    app.kubernetes.io/name: wattif
    app.kubernetes.io/component: operator
    app.kubernetes.io/instance: "wattif"
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: wattif-operator
  validationActions: [Deny]
