apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [engines.yaml, executors.yaml]
images:
  - name: batonflow
    newName: registry.example.com/batonflow
