# For clusters with the Prometheus Operator. List it under `components`, beside the base.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: reaperd
resources: [podmonitor.yaml, prometheusrule.yaml]
