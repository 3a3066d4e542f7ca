apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: chaoskube-db
spec:
  replicas: 1
  selector: {matchLabels: {app: chaoskube-db}}
  serviceName: chaoskube-db
  template:
    metadata:
      labels: {app: chaoskube-db}
    spec:
      containers:
        - name: web
          image: registry.sandbox.test/web:1
          command: [sh, -c, "date > /data/started || exit 1; trap 'exit 0' TERM; sleep 86400 & wait"]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: ${storage_class}
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Mi}}
