apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "sm4d.name" . }}
  labels: {{- include "sm4d.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "sm4d.daemonLabels" . | nindent 6 }}
