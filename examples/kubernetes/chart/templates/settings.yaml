apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  workers: {{ .Values.workers | quote }}
