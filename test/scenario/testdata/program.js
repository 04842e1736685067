// @ts-check
// A Pulumi program that does what the words in $STEPS say, in order, and then writes the file "ready".
const { exec, spawn } = require("node:child_process");
const fs = require("node:fs");
const pulumi = require("@pulumi/pulumi");

/** @type {(output: import("@pulumi/pulumi").Output<string>) => Promise<string>} */
const settled = (output) => new Promise((resolve) => output.apply(resolve));

/** @type {(name: string) => Promise<string>} */
const component = (name) => settled(new pulumi.ComponentResource("test:index:Thing", name).urn);

/** @type {Record<string, () => unknown>} */
const steps = {
  first: () => component("first"),
  second: () => component("second"),
  // A resource of a dynamic provider that never finishes deleting it.
  dynamic: () => {
    const provider = { create: async () => ({ id: "1", outs: {} }), delete: () => new Promise(() => {}) };
    return settled(new (class extends pulumi.dynamic.Resource {})(provider, "dynamic", {}).id);
  },
  // A create that writes the file "creating", and is in flight until the test writes "finish".
  "slow-create": () => {
    const create = async () => {
      const files = require("node:fs"); // the SDK cannot serialise the outer one
      files.writeFileSync("creating", "");
      while (!files.existsSync("finish")) await new Promise((resolve) => setTimeout(resolve, 100));
      return { id: "1", outs: {} };
    };
    return settled(new (class extends pulumi.dynamic.Resource {})({ create }, "slow", {}).id);
  },
  // A create that polls $CLOUD every 10 seconds, on a connection of its own each time, until the file "finish" exists.
  poll: () => {
    const create = async () => {
      const files = require("node:fs");
      files.writeFileSync("polling", "");
      for (let second = 0; !files.existsSync("finish"); second++) {
        if (second % 10 === 0) require("node:http").get(process.env.CLOUD ?? "", { agent: false }, (answer) => answer.resume());
        await new Promise((resolve) => setTimeout(resolve, 1000));
      }
      return { id: "1", outs: {} };
    };
    return settled(new (class extends pulumi.dynamic.Resource {})({ create }, "polled", {}).id);
  },
  // A resource of the provider that PULUMI_DEBUG_PROVIDERS names.
  attached: () => settled(new (class extends pulumi.CustomResource {})("busy:index:Thing", "attached", {}).id),
  // Without an engine, a failed registration turns the log to stderr. That is dead too, and the program spins.
  log: () =>
    setInterval(() => {
      pulumi.log.info("tick");
      component(`tick-${Date.now()}`);
    }, 250),
  timer: () => setInterval(() => {}, 3600_000),
  child: () => spawn("sleep", ["3600"]),
  // A child on pipes, and a build whose shell has a child of its own.
  children: () => [spawn("sleep", ["3601"]), spawn("sh", ["-c", "sleep 3602; true"])],
  // The shell command $JOB, on pipes.
  job: () => void exec(process.env.JOB ?? ""),
  // A server that writes its port to the file "port", and closes its listener as it begins its first answer.
  "answer-once": async () => {
    const server = require("node:net").createServer((client) => {
      server.close();
      client.write("the first part");
    });
    await require("node:events").once(server.listen(0, "127.0.0.1"), "listening");
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    fs.writeFileSync("port", `${port}`);
  },
  // A create that the cloud refuses.
  fail: () => {
    const create = () => Promise.reject(new Error("refused"));
    new (class extends pulumi.dynamic.Resource {})({ create }, "refused", {});
  },
  title: () => (process.title = "deploying"),
  // With this, a SIGTERM makes the engine delete whatever is not registered yet.
  "exit-on-term": () => process.on("SIGTERM", () => process.exit(0)),
  // The update stays live until the test writes the file "finish".
  wait: () => {
    const timer = setInterval(() => fs.existsSync("finish") && clearInterval(timer), 200);
  },
};

module.exports = async () => {
  for (const step of (process.env.STEPS ?? "").split(" ").filter(Boolean)) await steps[step]();
  fs.writeFileSync("ready", "");
};
