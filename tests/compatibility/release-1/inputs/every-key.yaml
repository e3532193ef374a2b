# Names every plugin, with all of its args, and every other key of a scheduler config.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
percentageOfNodesToScore: 90
podInitialBackoffSeconds: 2
podMaxBackoffSeconds: 20
parallelism: 8
leaderElection: {leaderElect: false}
clientConnection: {qps: 100}
enableProfiling: false
enableContentionProfiling: false
delayCacheUntilActive: true
extenders:
  - urlPrefix: https://127.0.0.1:9999
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    bindVerb: bind
    weight: 1
    enableHTTPS: true
    tlsConfig: {insecure: false}
    httpTimeout: 5s
    nodeCacheCapable: true
    managedResources: [{name: example.com/licence, ignoredByScheduler: true}]
    ignorable: true
profiles:
  - schedulerName: energy-scheduler
    percentageOfNodesToScore: 80
    plugins:
      multiPoint:
        disabled: [{name: "*"}]
        enabled:
          - name: SchedulingGates
          - name: PrioritySort
          - name: NodeUnschedulable
          - name: NodeName
          - name: TaintToleration
          - name: NodeAffinity
          - name: NodePorts
          - name: NodeResourcesFit
          - name: VolumeRestrictions
          - name: NodeVolumeLimits
          - name: VolumeBinding
          - name: VolumeZone
          - name: PodTopologySpread
          - name: InterPodAffinity
          - name: DynamicResources
          - name: DefaultPreemption
          - name: NodeResourcesBalancedAllocation
          - name: ImageLocality
          - name: DefaultBinder
          - name: Remote
      score:
        enabled: [{name: EnergyScore, weight: 2}, {name: MarginalPower, weight: 3}, {name: EnergyScore/copy}]
      preEnqueue: {}
      queueSort: {}
      preFilter: {}
      filter: {}
      postFilter: {}
      preScore: {}
      reserve: {}
      permit: {}
      preBind: {}
      bind: {}
      postBind: {}
    pluginConfig:
      - {name: EnergyScore, args: {weightMultiplier: 1.5}}
      - {name: MarginalPower, args: {countIdle: true, removableLabels: [wattif.dev/autoscaled]}}
      - name: Remote
        args: {address: "127.0.0.1:9998", timeout: 2s, onFailure: ignore, reads: cluster, sendPods: true, params: {cap: 1}}
      - {name: DefaultPreemption, args: {minCandidateNodesPercentage: 20, minCandidateNodesAbsolute: 50}}
      - {name: InterPodAffinity, args: {hardPodAffinityWeight: 2, ignorePreferredTermsOfExistingPods: true}}
      - {name: NodeResourcesBalancedAllocation, args: {resources: [{name: cpu, weight: 1}, {name: memory, weight: 1}]}}
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: tier, operator: In, values: [gold]}]}]
      - name: NodeResourcesFit
        args:
          ignoredResources: [example.com/licence]
          ignoredResourceGroups: [example.org]
          scoringStrategy:
            type: RequestedToCapacityRatio
            resources: [{name: cpu, weight: 2}]
            requestedToCapacityRatio: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}]
