# One audit, now: kubectl create --filename infra/kubernetes/rayjob.yaml
# It runs on the schedule's cluster, so that the two never scrape one target at once.
# To make this run the baseline of the scheduled ones, add --set-baseline to the entrypoint.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  generateName: shadowgraph-
spec:
  clusterSelector:
    ray.io/cluster: shadowgraph
  entrypoint: python /opt/shadowgraph/jobs/audit.py /etc/shadowgraph/audit.toml
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: submit
          image: registry.example/shadowgraph:0.5.0
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 1Gi}
