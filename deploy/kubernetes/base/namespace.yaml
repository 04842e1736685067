apiVersion: v1
kind: Namespace
metadata:
  name: reaperd
  labels:
    # No lower level admits hostPID. Let only administrators make pods here.
    pod-security.kubernetes.io/enforce: privileged
