// @ts-check
// A Pulumi program that hangs in the ways that the words in $STEPS name. It writes its pid to the file "ready" first.
// A comment of the form "here: NAME" marks each line that a diagnosis must find.
const { execSync, spawn } = require("node:child_process");
const fs = require("node:fs");
const http = require("node:http");
const net = require("node:net");
const pulumi = require("@pulumi/pulumi");

const password = process.env.DB_PASSWORD ?? "";
const finished = () => fs.existsSync("finish");
const sayReady = () => fs.writeFileSync("ready", `${process.pid}\n`);

class Service extends pulumi.ComponentResource {
  /**
   * @param {string} name
   * @param {pulumi.Input<string>} peer
   */
  constructor(name, peer) {
    super("shop:index:Service", name, { peer, password });
  }
}

/** @type {Record<string, () => void>} */
const steps = {
  timer() {
    const timer = setInterval(function pollVault() { // here: timer
      if (finished()) clearInterval(timer);
    }, 1000);
    setInterval(function harmless() {}, 2000).unref();
  },
  server() {
    const server = http.createServer(function serveHealth(_request, response) { // here: server
      response.end(password);
    });
    server.listen(Number(process.env.PORT), "127.0.0.1");
  },
  database() {
    const client = net.connect(Number(process.env.PORT), "127.0.0.1");
    setInterval(() => client.write(password), 10_000).unref();
  },
  child() {
    spawn("sleep", ["3600"]);
  },
  cycle() {
    /** @type {[pulumi.Output<string>, (source: pulumi.Output<string>) => void]} */
    const [networkURN, resolve] = pulumi.deferredOutput();
    const cluster = new Service("cluster", networkURN); // here: cluster
    const network = new Service("network", cluster.urn); // here: network
    resolve(network.urn);
    // The SDK puts the inputs of a custom resource into the labels that a diagnosis reads.
    new (class extends pulumi.CustomResource {})("shop:index:Database", "orders", { password, host: network.urn });
  },
  loop() {
    setImmediate(function retryForever() {
      while (!finished()) for (let i = 0; i < 1e7; i++); // here: loop
    });
  },
  // The test makes "gate" a named pipe, and opens it to let the program go on.
  "exec-sync"() {
    setImmediate(() => execSync("exec cat gate"));
  },
  "exit-on-usr1"() {
    process.on("SIGUSR1", () => process.exit(0));
  },
  // This leaves the signal with its default action, which ends the process.
  "drop-usr1"() {
    process.on("SIGUSR1", sayReady).off("SIGUSR1", sayReady);
  },
  "move-port"() {
    process.debugPort = Number(process.env.PORT);
  },
  // Stands in for an SDK that keeps its promises elsewhere.
  "hide-fields"() {
    Reflect.get(globalThis, "globalStore").leakCandidates = { add() {}, delete() {}, size: 0 };
  },
  // The inspector's first question looks at the stack. This holds it there, with the port open, until the test lets go.
  "slow-answer"() {
    const limit = Error.stackTraceLimit;
    const hold = () => {
      if (!require("node:inspector").url()) return;
      fs.writeFileSync("asked", "");
      while (!fs.existsSync("unblock")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
    };
    Object.defineProperty(Error, "stackTraceLimit", { get: () => limit, set: hold });
  },
};

module.exports = async () => {
  // Once a first resource is registered, the start-up is over.
  await new Promise((resolve) => new Service("first", "").urn.apply(resolve));
  for (const step of (process.env.STEPS ?? "").split(" ")) steps[step]();
  sayReady();
};
