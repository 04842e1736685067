resources: [../../../../deploy/kubernetes/base]
components: [../../../../deploy/kubernetes/monitoring]
images:
  - {name: reaperd, newName: example.com/reaperd, newTag: 1.2.3}
