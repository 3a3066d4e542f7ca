title: A slow volume for Redis does not add a node
description: A claim like Redis's binds 3 s late, and the autoscaler is set to wait for 30 s.
controls:
  - name: chaoskube
    provider: {type: python, module: chaoskube_faults.control}
steady-state-hypothesis:
  title: The shop is up
  probes:
    - type: probe
      name: every pod is ready
      tolerance: true
      provider:
        type: python
        module: chaoskube_faults.workload.probes
        func: pods_ready
        arguments: {ns: default, label_selector: "app in (web,app,redis)", within: 60s}
method:
  - type: action
    name: hold the provisioning
    provider:
      type: python
      module: chaoskube_faults.storage.actions
      func: delay_provisioning
      arguments: {ns: default, label_selector: app=chaoskube-canary, delay: 3s}
  - type: action
    name: ask for a volume like Redis's
    provider:
      type: python
      module: chaoskube_faults.storage.actions
      func: start_volume_canary
      arguments: {ns: default, label_selector: app=redis}
  - type: probe
    name: no pod is exposed to a scale-up
    tolerance: true
    provider:
      type: python
      module: chaoskube_faults.storage.probes
      func: no_scale_up_exposure
      arguments: {ns: default, label_selector: app=chaoskube-canary, scale_up_delay: 30s}
