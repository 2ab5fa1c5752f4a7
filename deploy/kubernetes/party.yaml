# One party, which stays up from job to job. Set the image and the claim that holds your data, and store the invite:
#   kubectl create secret generic entente-invite --from-file=party.invite=NAME.invite
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: entente-state
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 10Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: entente-party
spec:
  # A state folder takes one process at a time.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: entente, app.kubernetes.io/component: party }
  template:
    metadata:
      labels: { app.kubernetes.io/name: entente, app.kubernetes.io/component: party }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        # Otherwise every mount would open the key to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: party
          image: registry.example.org/entente:0.1.0
          args:
            - client
            - --invite=/invite/party.invite
            - --data=/data/train.csv
            - --state=/state/private
            - --follow
            - --log-format=json
          # A party listens on no port. It is ready while its pod has an established connection, which is to the server.
          # There is no liveness probe: it reconnects by itself, and exits on any fault that it cannot wait out.
          readinessProbe:
            exec:
              command: [grep, -Eqs, '^ *[0-9]+: \S+ \S+ 01 ', /proc/net/tcp, /proc/net/tcp6]
            periodSeconds: 10
          resources:
            requests: { cpu: '1', memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: invite, mountPath: /invite, readOnly: true }
            - { name: data, mountPath: /data, readOnly: true }
            - { name: state, mountPath: /state }
            - { name: tmp, mountPath: /tmp }
      volumes:
        # The Secret may be deleted once the party has enrolled.
        - { name: invite, secret: { secretName: entente-invite, defaultMode: 288, optional: true } } # mode 0440
        - { name: data, persistentVolumeClaim: { claimName: entente-data, readOnly: true } }
        - { name: state, persistentVolumeClaim: { claimName: entente-state } }
        - { name: tmp, emptyDir: {} }
---
# A party only dials out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: entente-party
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: entente, app.kubernetes.io/component: party }
  policyTypes: [Ingress]
