{{- define "shop.container" -}}
resources:
  requests: {cpu: 20m, memory: 32Mi}
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}
