apiVersion: v1
kind: Service
metadata:
  name: {{ include "sm4d.name" . }}
  labels: {{- include "sm4d.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "sm4d.daemonLabels" . | nindent 4 }}
  ports:
    # Not "grpc", which a service mesh would take to mean no TLS.
    - {name: tls, port: {{ int .Values.service.port }}, targetPort: tls}
---
# Names each replica. Metrics are only here, so that no load balancer publishes them.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "sm4d.name" . }}-replicas
  labels: {{- include "sm4d.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "sm4d.daemonLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
