#!/bin/sh
# What `make demo` runs in a sandbox with the shop. It fails unless the first run deviates and the second holds.
set -eu
experiment=$(dirname "$0")/rollout.yaml

printf '\n1. The shop as it is.\n'
status=0
chaoskube-faults run "$experiment" --report-dir reports/as-it-is || status=$?
if [ $status != 1 ]; then
  echo "The rollout should have lost requests, with the exit code 1, and it gave $status." >&2
  exit 1
fi

printf '\n2. The fix that it named: nginx keeps serving for 5 s after its pod is deleted.\n\n'
kubectl patch deployment/web --patch \
  '{"spec": {"template": {"spec": {"containers": [{"name": "nginx", "lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}]}}}}'

printf '\n3. The same incident again, once that has rolled out.\n'
chaoskube-faults run "$experiment" --report-dir reports/with-a-pause
