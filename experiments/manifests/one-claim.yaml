apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: chaoskube-data
spec:
  storageClassName: ${storage_class}
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-db
spec:
  replicas: 1
  selector: {matchLabels: {app: chaoskube-db}}
  template:
    metadata:
      labels: {app: chaoskube-db}
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: ["${node}"]}]
      containers:
        - name: web
          image: registry.sandbox.test/web:1
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: chaoskube-data}
