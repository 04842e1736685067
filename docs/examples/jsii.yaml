# Ends the jsii runtime that an AWS CDK app in Python, Java, .NET or Go leaves behind.
rules:
  - name: jsii-runtime
    match:
      - program: [node, nodejs]
        script: "**/jsii-runtime.js"
    proof:
      pipes: closed # the app talks to it over stdin and stdout
    action: terminate
