# A webhook that adds a sidecar and fails open. Like a mesh's, it makes its own certificate and registers it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: chaoskube-injector
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chaoskube-injector
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [chaoskube-injector]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: chaoskube-injector
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chaoskube-injector}
subjects: [{kind: ServiceAccount, name: chaoskube-injector, namespace: "${namespace}"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: chaoskube-injector
webhooks:
  - name: sidecar.chaoskube-faults.invalid
    failurePolicy: Ignore
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: chaoskube-injector, namespace: "${namespace}", port: 443}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "${namespace}"}}
    objectSelector: {matchLabels: {app: chaoskube-web}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
---
apiVersion: v1
kind: Service
metadata:
  name: chaoskube-injector
spec:
  selector: {app: chaoskube-injector}
  publishNotReadyAddresses: true
  ports: [{port: 443, targetPort: 10250}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-injector
spec:
  selector: {matchLabels: {app: chaoskube-injector}}
  template:
    metadata:
      labels: {app: chaoskube-injector}
    spec:
      serviceAccountName: chaoskube-injector
      terminationGracePeriodSeconds: 1
      containers:
        - name: injector
          image: mitmproxy/mitmproxy:12.3.1
          readinessProbe: {tcpSocket: {port: 10250}, periodSeconds: 1, successThreshold: 2}
          command: [python3, -c]
          args:
            - |
              import base64, http.server, json, os, pathlib, ssl, urllib.request
              from cryptography import x509
              from mitmproxy import certs

              folder, account = pathlib.Path("/dev/shm"), pathlib.Path("/var/run/secrets/kubernetes.io/serviceaccount")
              host = f"chaoskube-injector.{(account / 'namespace').read_text()}.svc"
              store = certs.CertStore.from_store(folder, "injector", 2048)
              (folder / "leaf.pem").write_bytes(store.get_cert(host, [x509.DNSName(host)]).cert.to_pem())
              bundle = base64.b64encode(store.default_ca.to_pem()).decode()
              request = urllib.request.Request(
                  f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"
                  "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/chaoskube-injector",
                  json.dumps([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": bundle}]).encode(),
                  {"Authorization": f"Bearer {(account / 'token').read_text()}", "Content-Type": "application/json-patch+json"},
                  method="PATCH",
              )
              trust = ssl.create_default_context(cafile=account / "ca.crt")
              trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
              urllib.request.urlopen(request, context=trust)

              class Injector(http.server.BaseHTTPRequestHandler):
                  def do_POST(self):
                      review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                      asked = review.pop("request")
                      command = ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]
                      sidecar = {"name": "sidecar", "image": asked["object"]["spec"]["containers"][0]["image"], "command": command}
                      patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": sidecar}])
                      review["response"] = {"uid": asked["uid"], "allowed": True, "patchType": "JSONPatch"}
                      review["response"]["patch"] = base64.b64encode(patch.encode()).decode()
                      answer = json.dumps(review).encode()
                      self.send_response(200)
                      self.send_header("Content-Type", "application/json")
                      self.send_header("Content-Length", str(len(answer)))
                      self.end_headers()
                      self.wfile.write(answer)

              tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
              tls.load_cert_chain(folder / "leaf.pem", folder / "injector-ca.pem")
              server = http.server.ThreadingHTTPServer(("", 10250), Injector)
              server.socket = tls.wrap_socket(server.socket, server_side=True)
              server.serve_forever()
