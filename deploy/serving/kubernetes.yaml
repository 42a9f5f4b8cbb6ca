# TF Serving on the serving/ folder of a work folder that lies at the top of the volume tfmill-work.
# For a bucket, drop the volume and give gs://BUCKET/PATH/serving as the base path.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tfmill-serving
spec:
  replicas: 1
  selector:
    matchLabels: {app: tfmill-serving}
  template:
    metadata:
      labels: {app: tfmill-serving}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65532}
      containers:
        - name: serving
          image: tensorflow/serving:2.19.1
          command: [tensorflow_model_server]
          args:
            - --port=8500
            - --rest_api_port=8501
            - --model_name=model
            - --model_base_path=/work/serving
            - --file_system_poll_wait_seconds=5
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          readinessProbe:
            httpGet: {path: /v1/models/model, port: rest}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          volumeMounts:
            - {name: work, mountPath: /work, readOnly: true}
      volumes:
        - name: work
          persistentVolumeClaim: {claimName: tfmill-work, readOnly: true}
---
apiVersion: v1
kind: Service
metadata:
  name: tfmill-serving
spec:
  selector: {app: tfmill-serving}
  ports:
    - {name: grpc, port: 8500}
    - {name: rest, port: 8501}
