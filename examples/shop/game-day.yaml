title: A bad afternoon at the shop
description: A game day in three acts. docs/game-days.md has the facilitator's notes.
configuration:
  duration: 30m
controls:
  - name: chaoskube
    provider: {type: python, module: chaoskube_faults.control}
steady-state-hypothesis:
  title: Visitors notice nothing
  probes:
    - type: probe
      name: every pod is ready
      tolerance: true
      provider:
        type: python
        module: chaoskube_faults.workload.probes
        func: pods_ready
        arguments: {ns: default, label_selector: "app in (web,app,redis)", within: 2m}
    - type: probe
      name: visits succeed
      tolerance: true
      provider:
        type: python
        module: chaoskube_faults.traffic.probes
        func: requests_succeed
        arguments: {ns: default, service: web, path: /visit, rate: 20}
method:
  - act: 1. The release that never arrives
    type: action
    name: clear the front end's image from the nodes
    provider:
      type: python
      module: chaoskube_faults.registry.actions
      func: evict_image
      arguments: {image: "registry.example.com/shop/web:1"}
  - type: action
    name: rate-limit the registry
    provider:
      type: python
      module: chaoskube_faults.registry.actions
      func: fail_registry
      arguments: {registry: registry.example.com, failure: rate-limited, repositories: shop/web, duration: "${duration}"}
  - type: action
    name: release the front end
    provider:
      type: python
      module: chaoskube_faults.workload.actions
      func: roll_out
      arguments: {ns: default, workload: deployment/web}
  - type: action
    name: end the first act
    provider: {type: python, module: chaoskube_faults.actions, func: lift_faults}

  - act: 2. The pods that nobody creates
    type: action
    name: add a slow webhook that fails closed
    provider:
      type: python
      module: chaoskube_faults.webhook.actions
      func: inject_webhook_latency
      arguments:
        {ns: default, label_selector: app=app, delay: 1s, timeout: 3s, failure_policy: Fail, duration: "${duration}"}
  - type: action
    name: make it slower than its timeout
    provider: {type: python, module: chaoskube_faults.actions, func: adjust_fault, arguments: {delay: 5s}}
  - type: action
    name: lose the back end's pods
    provider:
      type: python
      module: chaoskube_faults.termination.actions
      func: delete_pods
      arguments: {ns: default, label_selector: app=app, count: 2}
  - type: action
    name: wait until the webhook is called
    provider: {type: python, module: chaoskube_faults.actions, func: wait_for_hits}
  - type: action
    name: end the second act
    provider: {type: python, module: chaoskube_faults.actions, func: lift_faults}
  - type: probe
    name: the shop is back
    tolerance: true
    provider:
      type: python
      module: chaoskube_faults.workload.probes
      func: pods_ready
      arguments: {ns: default, label_selector: "app in (web,app)", within: 6m}

  - act: 3. The rollout that looks perfect
    type: action
    name: make the endpoints lag
    provider:
      type: python
      module: chaoskube_faults.traffic.actions
      func: delay_endpoints
      arguments: {ns: default, service: web, delay: 3s, duration: "${duration}"}
  - type: action
    name: restart the front end
    provider:
      type: python
      module: chaoskube_faults.workload.actions
      func: roll_out
      arguments: {ns: default, workload: deployment/web}
