# Start here: the default policy as a dry run. Read a few runs' logs, then uncomment one line.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/validate-on-sync
  # - ../../components/evict
images:
  - name: descheduler
    newName: registry.example.com/descheduler # Yours: see "The image" in docs/gitops.md.
