# Kubernetes' own controller manager, with no controller switched on. All that it does is to hold its lease.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: chaoskube-controller
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: chaoskube-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: chaoskube-controller
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [chaoskube-controller]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: chaoskube-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: chaoskube-controller}
subjects: [{kind: ServiceAccount, name: chaoskube-controller}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-controller
spec:
  replicas: 1
  selector: {matchLabels: {app: chaoskube-controller}}
  template:
    metadata:
      labels: {app: chaoskube-controller}
    spec:
      serviceAccountName: chaoskube-controller
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: registry.sandbox.test/kube-controller-manager:1
          command:
            - kube-controller-manager
            - --controllers=
            - --authentication-skip-lookup
            - --authorization-always-allow-paths=/metrics
            - --leader-elect-resource-namespace=${namespace}
            - --leader-elect-resource-name=chaoskube-controller
            - --leader-elect-lease-duration=${lease_duration}
            - --leader-elect-renew-deadline=${renew_deadline}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          # It has started once it leads.
          startupProbe:
            exec:
              command: [sh, -c, "wget -qO- https://127.0.0.1:10257/metrics | grep '^leader_election_master_status.* 1$'"]
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
