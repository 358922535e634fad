apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sm4d.name" . }}
  labels: {{- include "sm4d.labels" . | nindent 4 }}
data:
  sm4d.toml: |
    state = "/var/lib/sm4d"
    listen = "0.0.0.0:7443"
    drain = "{{ int .Values.drainSeconds }}s"

    [tls]
    cert = "/etc/sm4d/tls/tls.crt"
    key = "/etc/sm4d/tls/tls.key"
    {{- if .Values.secrets.clientCa }}
    client_ca = "/etc/sm4d/clients/ca.crt"
    {{- end }}

    [root_key]
    file = "/etc/sm4d/root/root.key"

    [database]
    url_file = "/etc/sm4d/database/url"

    [metrics]
    listen = "0.0.0.0:9464"

    [limits]
    memory = "{{ .Values.memory }}B"

    [gpu]
    use = {{ gt (int .Values.gpus) 0 | ternary "require" "off" | quote }}
    {{- range $name, $store := .Values.stores }}

    [stores.{{ $name }}]
    {{- range $setting, $value := $store }}
    {{ $setting }} = {{ toJson $value }}
    {{- end }}
    {{- end }}
    {{- with .Values.extraSettings }}
    {{ . | nindent 4 }}
    {{- end }}
