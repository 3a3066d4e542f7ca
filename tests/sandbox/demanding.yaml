# An application that assumes much of its cluster, in an order that does not work.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
  - name: guard.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {service: {name: api, namespace: shop, port: 443}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, configmaps]}]
---
apiVersion: example.test/v1
kind: Widget
metadata: {name: first, namespace: shop}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: api, namespace: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      serviceAccountName: api
      priorityClassName: important
      nodeSelector: {pool: front}
      imagePullSecrets: [{name: login}]
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        - name: migrate
          image: images.example.test/shop/migrate@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
          command: [/migrate]
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        - name: sidecar
          image: images.example.test:5000/shop/sidecar:1
          restartPolicy: Always
          startupProbe: {grpc: {port: 9000}, periodSeconds: 1}
          securityContext: *restricted
      containers:
        - name: api
          image: images.example.test/shop/api:1
          command: [java, -jar, api.jar]
          ports: [{name: http, containerPort: 80}]
          env:
            - {name: PYTHONHOME, value: /elsewhere}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: database, key: password}}}
          envFrom: [{configMapRef: {name: settings}}]
          resources: {requests: {cpu: 4000, memory: 4Ti}, limits: {example.test/gpu: 1}}
          startupProbe: {tcpSocket: {port: http}, periodSeconds: 1}
          readinessProbe: {httpGet: {scheme: HTTPS, port: 8443, path: /ready}, periodSeconds: 1}
          lifecycle: {preStop: {exec: {command: [/bin/bash, -c, "sleep 3 && /drain"]}}}
          securityContext: *restricted
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec:
  selector: {app: api}
  ports: [{name: http, port: 8000, targetPort: http}, {name: https, port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      nodeSelector: {pool: back}
      securityContext: {runAsUser: 1000680000}
      containers:
        - name: db
          image: database:17
          imagePullPolicy: Never
          readinessProbe: {exec: {command: [is-ready]}, periodSeconds: 1}
          volumeMounts: [{name: data, mountPath: /lib}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: gp3, resources: {requests: {storage: 1Ti}}}
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {clusterIP: None, selector: {app: db}, ports: [{port: 5432}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: prepare, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: once, image: "database:17"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: wipe, annotations: {helm.sh/hook: pre-delete}}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: once, image: "wiper:1"}]}
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: shop}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {"images.example.test": {"username": "shop", "password": "made-up"}}}'}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: restricted}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
