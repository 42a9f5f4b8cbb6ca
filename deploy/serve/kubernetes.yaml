# `tfmill serve` on a work folder that lies at the top of the volume tfmill-work. Replace IMAGE with the image that trains.
# For a bucket, drop the volume and give s3://BUCKET/PATH or gs://BUCKET/PATH in place of /work.
# The server has no sign-in: whatever reaches the Service can use the model.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tfmill-serve
spec:
  replicas: 1
  selector:
    matchLabels: {app: tfmill-serve}
  template:
    metadata:
      labels: {app: tfmill-serve}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8501"}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65532}
      containers:
        - name: serve
          image: IMAGE
          command: [tfmill, serve, /work, --host=0.0.0.0]
          ports:
            - {name: rest, containerPort: 8501}
          startupProbe:
            httpGet: {path: /healthz, port: rest}
            periodSeconds: 5
            failureThreshold: 60
          # Loading a large version holds Python's lock for seconds at a time.
          readinessProbe:
            httpGet: {path: /healthz, port: rest}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /healthz, port: rest}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 2Gi}
          volumeMounts:
            - {name: work, mountPath: /work, readOnly: true}
      volumes:
        - name: work
          persistentVolumeClaim: {claimName: tfmill-work, readOnly: true}
---
apiVersion: v1
kind: Service
metadata:
  name: tfmill-serve
spec:
  selector: {app: tfmill-serve}
  ports:
    - {name: rest, port: 8501}
