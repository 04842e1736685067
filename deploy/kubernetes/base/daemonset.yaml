apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: reaperd
  labels:
    app.kubernetes.io/name: reaperd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: reaperd
  # Never a surge: the old pod holds the lock on the state folder.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: reaperd
    spec:
      nodeSelector:
        kubernetes.io/os: linux
        reaperd: enabled # kubectl label node NAME reaperd=enabled
      # Runner nodes are often tainted to keep other work off.
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      priorityClassName: reaperd
      # To see every process. No hostNetwork: each process's sockets are read through its own /proc entry.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: reaperd
          image: reaperd # built from ../Containerfile; name yours under `images` in your kustomization
          args: [run]
          env:
            # Not a flag, so that `kubectl exec` finds the same file.
            - {name: REAPERD_CONFIG, value: /etc/reaperd/config.yaml}
          ports:
            - {name: http, containerPort: 7327}
          securityContext:
            runAsUser: 0 # added capabilities take effect only for root
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - KILL # to signal other users' processes
                - SYS_PTRACE # to read their namespaces, directory, environment and pipes
                - DAC_READ_SEARCH # to list their descriptors
            # With SYS_PTRACE, the default filter allows pidfd_getfd.
            seccompProfile: {type: RuntimeDefault}
            # The default AppArmor profile and SELinux type hide processes that run under another.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # Slow, so that the alerts say why before a restart, which starts every grace and stall watch anew.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 60
            timeoutSeconds: 10
            failureThreshold: 15
          # The request is its share of a busy node, where it must outrun what it ends. A CPU limit would throttle it
          # between a last look and the signal.
          resources:
            requests: {cpu: 250m, memory: 64Mi}
            limits: {memory: 128Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/reaperd, readOnly: true}
            - {name: state, mountPath: /var/lib/reaperd}
            - {name: socket, mountPath: /run/reaperd}
      volumes:
        - name: config
          configMap: {name: reaperd}
        # On the node, since the record of an interrupt must outlive the pod: a second one makes Pulumi abandon its work.
        - name: state
          hostPath: {path: /var/lib/reaperd, type: DirectoryOrCreate}
        # On the node too, so that a command there finds the daemon.
        - name: socket
          hostPath: {path: /run/reaperd, type: DirectoryOrCreate}
