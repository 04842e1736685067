covers: the providers of Terraform and OpenTofu
action: report

engines:
  - name: terraform
    also: [.terraform-wrapped, "terraform[-_][0-9]*", "terraform[0-9]*", terraform-bin] # setup-terraform renames it so
    arguments: &arguments {switches: ["-*"]}
    operations: &operations {apply: apply, plan: plan, destroy: destroy, refresh: refresh, import: import, test: test}
  - name: tofu
    also: [.tofu-wrapped, "tofu[-_][0-9]*", "tofu[0-9]*", tofu-bin]
    arguments: *arguments
    operations: *operations

rules:
  - name: terraform-provider
    display: terraform provider
    role: provider
    core: true
    match:
      # The CLI sets the variable. A provider that was started by hand, to be debugged, has none.
      - program: ["terraform-provider-*"]
        env: TF_PLUGIN_MAGIC_COOKIE
    proof:
      pipes: {lost: [stdout, stderr]} # its stdin is the CLI's own, and says nothing of the CLI
---
- {rule: terraform-provider, line: .terraform/providers/linux_amd64/terraform-provider-null_v3.3.0, env: [TF_PLUGIN_MAGIC_COOKIE]}
- {line: ./terraform-provider-null -debug}
- {engine: terraform, line: tofu -chdir=infra apply}
- {engine: terraform, line: /opt/terraform_1.9.8 plan}
- {engine: terraform, line: /runner/_temp/7f3a/terraform-bin apply}
- {engine: terraform, line: /runner/_temp/7f3a/tofu-bin apply}
- {line: terraform-ls serve}
