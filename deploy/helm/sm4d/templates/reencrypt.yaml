{{- if .Values.reencrypt.enabled }}
{{- $job := .Values.reencrypt -}}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each revision has its own.
  name: {{ include "sm4d.name" . }}-reencrypt-{{ .Release.Revision }}
  labels: {{- include "sm4d.labels" . | nindent 4 }}
spec:
  completionMode: Indexed
  completions: {{ int $job.shards }}
  parallelism: {{ int $job.parallelism }}
  # A shard that is tried again goes on where it stopped.
  backoffLimitPerIndex: 6
  template:
    metadata:
      labels:
        {{- include "sm4d.labels" . | nindent 8 }}
        app.kubernetes.io/component: reencrypt
    spec:
      {{- include "sm4d.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: sm4ctl
          {{- include "sm4d.container" . | nindent 10 }}
          command:
            - sm4ctl
            - job
            - run
            - reencrypt
            - {{ required "set reencrypt.source to STORE:PREFIX" $job.source | quote }}
            - --key
            - {{ required "set reencrypt.key to the name of a key" $job.key | quote }}
            - --shard
            - $(SHARD)/{{ int $job.shards }}
            {{- if $job.noOtherWriters }}
            - --no-other-writers
            {{- end }}
            {{- if $job.withoutBackup }}
            - --without-backup
            {{- end }}
            {{- with $job.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: SM4D_SERVER
              value: {{ include "sm4d.name" . }}.{{ .Release.Namespace }}.svc:{{ int .Values.service.port }}
            - {name: SM4D_CA_FILE, value: /etc/sm4d/tls/ca.crt}
            - {name: SM4D_TOKEN_FILE, value: /etc/sm4d/caller/token}
          resources:
            requests: {cpu: 50m}
            limits: {memory: 256Mi}
          volumeMounts:
            - {name: tls, mountPath: /etc/sm4d/tls, readOnly: true}
            - {name: caller, mountPath: /etc/sm4d/caller, readOnly: true}
      volumes:
        # Not the daemon's private key.
        - name: tls
          secret:
            secretName: {{ quote .Values.secrets.tls }}
            items: [{key: ca.crt, path: ca.crt}]
        - name: caller
          secret:
            secretName: {{ required "set reencrypt.tokenSecret to the name of a Secret that holds token" $job.tokenSecret | quote }}
            defaultMode: 0440
{{- end }}
