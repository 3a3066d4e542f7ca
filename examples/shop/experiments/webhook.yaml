title: The application's pods are replaced while a webhook hangs
description: The webhook fails open after 2 s, so a new pod is late, but it comes.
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
    name: add a webhook that hangs
    provider:
      type: python
      module: chaoskube_faults.webhook.actions
      func: inject_webhook_latency
      arguments: {ns: default, label_selector: app=app, outcome: hang, timeout: 2s, failure_policy: Ignore}
  - type: action
    name: delete a pod
    provider:
      type: python
      module: chaosk8s.pod.actions
      func: terminate_pods
      arguments: {ns: default, label_selector: app=app}
  - type: action
    name: wait until the fault hits
    provider:
      type: python
      module: chaoskube_faults.actions
      func: wait_for_hits
