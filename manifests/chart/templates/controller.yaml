apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
  namespace: {{ quote .Release.Namespace }}
  labels:
    app: metallb
    component: controller
    app.kubernetes.io/name: fairlead
spec:
  replicas: {{ .Values.controller.replicas }}
  revisionHistoryLimit: {{ .Values.controller.revisionHistoryLimit }}
  strategy:
    {{- toYaml .Values.controller.strategy | nindent 4 }}
  selector:
    # These are MetalLB's labels. A selector cannot change, so any others would forbid an apply over it.
    matchLabels:
      app: metallb
      component: controller
  template:
    metadata:
      labels:
        app: metallb
        component: controller
        app.kubernetes.io/name: fairlead
      {{- with .Values.metrics }}
      {{- if and .port (not .secure) (not .podMonitor.enabled) }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "{{ .port }}"
      {{- end }}
      {{- end }}
    spec:
      serviceAccountName: controller
      terminationGracePeriodSeconds: {{ .Values.controller.terminationGracePeriodSeconds }}
      # The API server is reached by address, so Fairlead works before cluster DNS does.
      dnsPolicy: Default
      enableServiceLinks: false
      {{- with .Values.controller.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.controller.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.controller.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.controller.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile:
          type: RuntimeDefault
      {{- if and .Values.metrics.secure .Values.metrics.certSecret }}
      volumes:
        - name: metrics-certificate
          secret:
            secretName: {{ quote .Values.metrics.certSecret }}
            # Whatever issues it may itself be waiting for an address.
            optional: true
      {{- end }}
      containers:
        - name: controller
          {{- with .Values.image }}
          image: {{ print .repository ":" (or .tag $.Chart.AppVersion) (and .digest (print "@" .digest)) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - controller
            - --log-level={{ .Values.logLevel }}
            - --port={{ .Values.metrics.port }}
            {{- if .Values.metrics.secure }}
            - --metrics-secure
            {{- if .Values.metrics.certSecret }}
            - --metrics-cert-dir=/etc/fairlead/metrics
            {{- end }}
            {{- end }}
            {{- with .Values.loadBalancerClass }}
            - {{ print "--lb-class=" . | quote }}
            {{- end }}
            {{- range .Values.controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.metrics.port }}
          ports:
            - name: monitoring
              containerPort: {{ . }}
              protocol: TCP
          {{- end }}
          {{- if and .Values.metrics.secure .Values.metrics.certSecret }}
          volumeMounts:
            - name: metrics-certificate
              mountPath: /etc/fairlead/metrics
              readOnly: true
          {{- end }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: 17472
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: 17472
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with .Values.controller.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
