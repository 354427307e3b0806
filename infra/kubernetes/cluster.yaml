# A small head that stays up, and GPU workers that scale to zero. Needs KubeRay 1.6 or later.
# Replace the image in every file of this folder with the one built from infra/Dockerfile.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shadowgraph-head
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shadowgraph-worker
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: shadowgraph
spec:
  rayVersion: "2.61.0"
  # The operator makes a Secret with the cluster's name, and gives its token to every Ray container.
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 180
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0" # So that no shadow trains here by mistake. Scraping and matching reserve none.
      disable-usage-stats: "true"
    template:
      spec:
        serviceAccountName: shadowgraph-head
        containers:
          - name: ray-head
            image: registry.example/shadowgraph:0.5.0
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {memory: 8Gi}
            env:
              # With usage statistics off, a head still posts one report unless this is empty.
              - {name: RAY_USAGE_STATS_REPORT_URL, value: ""}
            envFrom:
              - secretRef: {name: shadowgraph-target, optional: true}
              - secretRef: {name: shadowgraph-s3, optional: true}
            volumeMounts:
              - {name: config, mountPath: /etc/shadowgraph, readOnly: true}
        volumes:
          - name: config
            configMap: {name: shadowgraph-config}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams:
        disable-usage-stats: "true"
      template:
        spec:
          serviceAccountName: shadowgraph-worker
          # Add the nodeSelector and tolerations of your spot GPU pool.
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: registry.example/shadowgraph:0.5.0
              resources:
                requests: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
                limits: {memory: 12Gi, nvidia.com/gpu: "1"}
              envFrom:
                - secretRef: {name: shadowgraph-s3, optional: true}
    # For a `score` job that is too large for the head. It offers no core, so only a job that asks for it starts it.
    - groupName: scorer
      replicas: 0
      minReplicas: 0
      maxReplicas: 1
      rayStartParams:
        num-cpus: "0"
        resources: '"{\"scorer\": 1}"'
        disable-usage-stats: "true"
      template:
        spec:
          serviceAccountName: shadowgraph-head
          containers:
            - name: ray-worker
              image: registry.example/shadowgraph:0.5.0
              resources:
                requests: {cpu: "2", memory: 56Gi}
                limits: {memory: 56Gi}
              envFrom:
                - secretRef: {name: shadowgraph-s3, optional: true}
