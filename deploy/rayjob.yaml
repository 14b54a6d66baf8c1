# One sweep on a Ray cluster that KubeRay starts, scales and removes. Set the image and the three addresses.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: infocons-sweep
spec:
  # Each worker that --workers asks for and that has no core yet is the demand that the autoscaler meets.
  # infocons-job is infocons, except that a finished sweep succeeds even if some scenes have error rows.
  entrypoint: >-
    infocons-job find s3://YOUR-BUCKET/scenes --model s3://YOUR-BUCKET/models --out s3://YOUR-BUCKET/run
    --address auto --workers 32
  backoffLimit: 2 # a new attempt resumes an unfinished dataset
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token # the operator makes the token and keeps it in a Secret
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 60
      securityContext: &unprivileged
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"
        disable-usage-stats: "true"
      template:
        spec:
          containers:
            - name: head
              image: &image YOUR-REGISTRY/infocons-dist:0.2.0
              securityContext: *unprivileged
              env: &quiet
                - name: RAY_USAGE_STATS_ENABLED
                  value: "0"
                - name: RAY_USAGE_STATS_REPORT_URL
                  value: ""
              envFrom: &store-credentials
                - secretRef:
                    name: infocons-store
                    optional: true
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams:
          disable-usage-stats: "true"
        template:
          spec:
            containers:
              - name: worker
                image: *image
                securityContext: *unprivileged
                env: *quiet
                envFrom: *store-credentials
                resources:
                  requests: {cpu: "4", memory: 8Gi}
                  limits: {cpu: "4", memory: 8Gi}
