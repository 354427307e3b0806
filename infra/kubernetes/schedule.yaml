# KubeRay's own RayCronJob can't forbid overlap, so this is a plain CronJob. Its pod exits 3 for a crossed gate.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: shadowgraph-weekly
spec:
  schedule: "17 3 * * 1"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 86400
  failedJobsHistoryLimit: 5
  jobTemplate:
    spec:
      backoffLimit: 0 # A second try would scrape the target again, even after a crossed gate.
      activeDeadlineSeconds: 518400 # A stuck run fails before the next is due.
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: submit
              image: registry.example/shadowgraph:0.5.0
              command: [python, /opt/shadowgraph/infra/submit.py, /etc/shadowgraph/audit.toml]
              terminationMessagePolicy: FallbackToLogsOnError
              env:
                - {name: RAY_ADDRESS, value: "http://shadowgraph-head-svc:8265"}
                - {name: RAY_AUTH_MODE, value: token}
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: shadowgraph, key: auth_token}
              resources:
                requests: {cpu: 100m, memory: 512Mi}
                limits: {memory: 1Gi}
