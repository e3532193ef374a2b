# Places each pod where it adds the fewest watts, and packs among nodes that are equally cheap.
# Nodes need power curves: see docs/energy.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: energy-scheduler
    plugins:
      score:
        # At this weight watts decide, and the other scores, preferred affinities among them, settle near ties.
        enabled: [{name: MarginalPower, weight: 100}]
        disabled: [{name: NodeResourcesBalancedAllocation}]
    pluginConfig:
      - name: MarginalPower
        args:
          # Waking an empty node costs its idle draw too, but only if an autoscaler could remove it.
          countIdle: true
          # Replay puts this label on autoscaled nodes. Put it on yours, or add your autoscaler's own label.
          removableLabels: [wattif.dev/autoscaled]
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources: [{name: cpu, weight: 1}, {name: memory, weight: 1}, {name: nvidia.com/gpu, weight: 3}]
