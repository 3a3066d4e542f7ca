title: nginx keeps its replicas while the registry is down
description: A rollout needs no pull on nodes that have the image.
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
    name: fail the registry
    provider:
      type: python
      module: chaoskube_faults.registry.actions
      func: fail_registry
      arguments: {registry: registry.example.com, failure: rate-limited}
  - type: action
    name: have a canary ask the registry
    provider:
      type: python
      module: chaoskube_faults.registry.actions
      func: start_canary
      arguments: {image: "registry.example.com/shop/web:1", ns: default, pull_only: true, cold: false}
  - type: action
    name: wait until the fault hits
    provider:
      type: python
      module: chaoskube_faults.actions
      func: wait_for_hits
  - type: action
    name: roll out nginx
    provider:
      type: python
      module: chaosk8s.deployment.actions
      func: rollout_deployment
      arguments: {name: web, ns: default}
