title: A rollout of the shop's front end loses no request
description: It loses some as the chart stands, and none with the values in pre-stop.yaml.
controls:
  - name: chaoskube
    provider: {type: python, module: chaoskube_faults.control}
steady-state-hypothesis:
  title: Visitors notice nothing
  probes:
    - type: probe
      name: requests succeed
      tolerance: true
      provider:
        type: python
        module: chaoskube_faults.traffic.probes
        func: requests_succeed
        arguments: {ns: default, service: web}
method:
  - type: action
    name: make the endpoints lag
    provider:
      type: python
      module: chaoskube_faults.traffic.actions
      func: delay_endpoints
      arguments: {ns: default, service: web, delay: 2s}
  - type: action
    name: start a rolling update
    provider:
      type: python
      module: chaoskube_faults.workload.actions
      func: roll_out
      arguments: {ns: default, workload: deployment/web}
