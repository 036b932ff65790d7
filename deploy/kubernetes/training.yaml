apiVersion: batch/v1
kind: CronJob
metadata:
  name: milliner-training
spec:
  schedule: "0 3 * * 1"
  # A job's own lock does not reach across pods.
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A failed or held model needs a person, not another try.
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: trainer
              image: milliner
              # The image's example. Mount your data and job at /data, and name that job here.
              args: [run, /opt/milliner/job.toml]
              envFrom:
                - configMapRef: { name: milliner }
                - secretRef: { name: milliner-s3, optional: true }
              # For about 80 million cells. docs/deployment.md gives the rule.
              resources:
                requests: { cpu: "2", memory: 4Gi }
                limits: { cpu: "2", memory: 4Gi }
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: tmp, mountPath: /tmp }
          volumes:
            - { name: tmp, emptyDir: {} }
