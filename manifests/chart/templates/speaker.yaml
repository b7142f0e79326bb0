apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: speaker
  namespace: {{ quote .Release.Namespace }}
  labels:
    app: metallb
    component: speaker
    app.kubernetes.io/name: fairlead
spec:
  # One node at a time, so that another speaker can answer in its place, and with a pause for BGP to converge.
  minReadySeconds: 3
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  selector:
    # These are MetalLB's labels. A selector cannot change, so any others would forbid an apply over it.
    matchLabels:
      app: metallb
      component: speaker
  template:
    metadata:
      labels:
        app: metallb
        component: speaker
        app.kubernetes.io/name: fairlead
      {{- with .Values.metrics }}
      {{- if and .port (not .secure) (not .podMonitor.enabled) }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "{{ .port }}"
      {{- end }}
      {{- end }}
    spec:
      serviceAccountName: speaker
      hostNetwork: true
      terminationGracePeriodSeconds: 10
      # The API server is reached by address, so Fairlead works before cluster DNS does.
      dnsPolicy: Default
      enableServiceLinks: false
      {{- with .Values.speaker.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.speaker.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.speaker.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.speaker.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        # Kubernetes gives an added capability to no other user.
        runAsUser: 0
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
        - name: speaker
          {{- with .Values.image }}
          image: {{ print .repository ":" (or .tag $.Chart.AppVersion) (and .digest (print "@" .digest)) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - speaker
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
            {{- range .Values.speaker.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  # Left to its default, this would make a server-side apply conflict with a client-side one.
                  apiVersion: v1
                  fieldPath: spec.nodeName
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
              host: 127.0.0.1
              path: /readyz
              port: 17472
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              host: 127.0.0.1
              path: /healthz
              port: 17472
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with .Values.speaker.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_RAW]
