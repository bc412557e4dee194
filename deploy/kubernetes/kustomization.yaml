# kubectl apply -k deploy/kubernetes, once the secret of secret.yaml exists. docs/operations.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
  - dashboard.yaml
images:
  - name: lagrules
    newName: registry.example/lagrules
    newTag: latest
# The map's name carries a digest of the file, so a change of it restarts the pods one by one.
configMapGenerator:
  - name: lagrules
    files:
      - lagrules.toml
