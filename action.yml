name: reaperd
description: Lets a Pulumi or SST deploy stop cleanly when its job is cancelled, and removes the lock of one that has died.

inputs:
  unlock:
    description: >-
      Which locks of this job's crashed deploys to remove. "safe" removes one unless the next deploy could then create something twice,
      "force" removes it even then, and "never" only reports.
    default: safe
  wait:
    description: >-
      How long the post step waits for this job's deploys to stop, such as 90s or 4m.
      GitHub ends a cancelled job after 5 minutes.
    default: 4m

runs:
  using: node24
  main: action/main.mjs
  post: action/post.mjs
  post-if: always()
