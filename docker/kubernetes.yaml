# The relay as a sidecar (Kubernetes 1.29 or later). Of the replicas' relays, one owns the outbox and the
# others stand by. Put in your own images, and first:
#
#   kubectl create secret generic shop-outboxd --from-literal=postgres=postgresql://outboxd:PASSWORD@db/shop
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      containers:
        - name: shop
          image: registry.example.com/shop:1.0.0

      initContainers:
        - name: outboxd
          image: registry.example.com/outboxd:0.2.0
          # This makes it a sidecar, which starts before the application and stops after it.
          restartPolicy: Always
          env:
            - name: OUTBOXD_POSTGRES
              valueFrom:
                secretKeyRef: {name: shop-outboxd, key: postgres}
            - {name: OUTBOXD_KAFKA, value: "kafka:9092"}
            - {name: OUTBOXD_TABLE, value: outbox}
            - {name: OUTBOXD_PENDING, value: sent_at IS NULL}
            - {name: OUTBOXD_SENT, value: sent_at = now()}
            - {name: OUTBOXD_TOPIC_FROM, value: topic}
            - {name: OUTBOXD_KEY, value: key}
            - {name: OUTBOXD_LOG_FORMAT, value: json}
          ports:
            - {name: outboxd, containerPort: 9464}
          # No readiness probe: it would take the application out of service whenever Kafka is down,
          # which is what an outbox is there to prevent.
          livenessProbe:
            httpGet: {path: /healthz, port: 9464}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            # Leave room for a few copies of max_event_bytes.
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
