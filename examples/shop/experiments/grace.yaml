title: nginx stops cleanly with a grace period of a minute
description: It exits on SIGTERM, so the long grace period is never used up.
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
    name: give new pods the grace period
    provider:
      type: python
      module: chaoskube_faults.termination.actions
      func: inject_grace_period
      arguments: {ns: default, label_selector: app=web, seconds: 60, hold: 1s}
  - type: action
    name: delete pods again and again
    provider:
      type: python
      module: chaoskube_faults.termination.actions
      func: churn_pods
      arguments: {ns: default, label_selector: app=web, count: 2}
  - type: probe
    name: pods stop cleanly
    tolerance: true
    provider:
      type: python
      module: chaoskube_faults.termination.probes
      func: no_failed_kills
      arguments: {ns: default, label_selector: app=web}
