// @ts-check
// A Pulumi program whose provider runs a child that reads the terminal, as sudo and ssh do for a password.
const pulumi = require("@pulumi/pulumi");

const create = async () => {
  require("node:fs").writeFileSync("ready", "");
  require("node:child_process").spawn("head", ["-1", "/dev/tty"]);
  return new Promise(() => {});
};

new (class extends pulumi.dynamic.Resource {})({ create }, "migration", {});
