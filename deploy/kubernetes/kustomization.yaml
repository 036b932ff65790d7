# Set your image, store and journal here, make the secret (docs/deployment.md), then: kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [server.yaml, training.yaml]
images:
  - { name: milliner, newName: milliner, newTag: "0.3.0" }
configMapGenerator:
  - name: milliner
    literals:
      - MILLINER_STORE=s3://your-bucket/models
      # Servers write here, and only read the store.
      - MILLINER_JOURNAL=s3://your-bucket/journal
      - AWS_REGION=us-east-1
