- id: chaoskube-faults
  name: chaoskube-faults audit
  description: Fail if this commit makes a workload break under a Kubernetes incident.
  language: python
  entry: chaoskube-faults audit --base HEAD
  pass_filenames: false
  always_run: true  # a deleted file, such as a budget's, starts no other hook
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
