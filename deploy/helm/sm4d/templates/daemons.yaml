{{- $secrets := dict
  "root" (required "set secrets.rootKey to the name of a Secret that holds root.key" .Values.secrets.rootKey)
  "database" (required "set secrets.database to the name of a Secret that holds url" .Values.secrets.database)
  "tls" (required "set secrets.tls to the name of a Secret that holds tls.crt and tls.key" .Values.secrets.tls) }}
{{- with .Values.secrets.clientCa }}{{ $_ := set $secrets "clients" . }}{{ end -}}
# A StatefulSet, since each replica keeps an audit log of its own.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "sm4d.name" . }}
  labels: {{- include "sm4d.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  serviceName: {{ include "sm4d.name" . }}-replicas
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "sm4d.daemonLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sm4d.daemonLabels" . | nindent 8 }}
      annotations:
        # A change of settings restarts the replicas.
        checksum/settings: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "sm4d.pod" . | nindent 6 }}
      {{- range $name := list "serviceAccountName" "runtimeClassName" "nodeSelector" "tolerations" }}
      {{- with get $.Values $name }}
      {{ $name }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 25 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "sm4d.daemonLabels" . | nindent 14 }}
      containers:
        - name: sm4d
          {{- include "sm4d.container" . | nindent 10 }}
          command: [sm4d, --config, /etc/sm4d/settings/sm4d.toml]
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: tls, containerPort: 7443}
            - {name: metrics, containerPort: 9464}
          # Kubernetes' own gRPC probe speaks no TLS. These two make their gRPC call on the Unix
          # socket, which answers only once every listener is bound.
          startupProbe:
            exec: {command: [sm4ctl, --server, /var/lib/sm4d, health]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          readinessProbe:
            exec: {command: [sm4ctl, --server, /var/lib/sm4d, health]}
            periodSeconds: 10
            timeoutSeconds: 10
          # That call also fails with a full disk or a lost database, which no restart would mend.
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          # Serves on until the Service has stopped sending new connections.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests:
              cpu: {{ .Values.cpu | quote }}
            limits:
              memory: {{ .Values.memory }}
              {{- with int .Values.gpus }}
              nvidia.com/gpu: {{ . }}
              {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/sm4d}
            - {name: tmp, mountPath: /tmp}
            - {name: settings, mountPath: /etc/sm4d/settings, readOnly: true}
            {{- range $name, $_ := $secrets }}
            - {name: {{ $name }}, mountPath: /etc/sm4d/{{ $name }}, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: settings
          configMap: {name: {{ include "sm4d.name" . }}}
        {{- range $name, $secret := $secrets }}
        - name: {{ $name }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 0440}
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size }}
