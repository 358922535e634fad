{{/* Short enough for the suffixes that Kubernetes adds. */}}
{{- define "sm4d.name" -}}
{{- contains "sm4d" .Release.Name | ternary .Release.Name (print .Release.Name "-sm4d") | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "sm4d.labels" -}}
app.kubernetes.io/name: sm4d
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sm4d.daemonLabels" -}}
{{ include "sm4d.labels" . }}
app.kubernetes.io/component: daemon
{{- end }}

{{/* What the daemon's pods and the Job's have in common. */}}
{{- define "sm4d.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "sm4d.container" -}}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
image: "{{ $repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
